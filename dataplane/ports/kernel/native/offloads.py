"""Doing what a packet's sender left to a NIC, so that the NF sees what a wire would carry.

The kernel says what is left to do in a `virtio_net_hdr`, which comes just before the packet.
"""

from dataplane.native.intrinsics import load8, load16, load32, store8, store16, store32, swapped
from dataplane.native.marks import inline, native
from dataplane.ports.forwarding.native.wire import (
    GRE,
    TCP,
    UDP,
    checksum_of,
    header_size,
    is_ipv4,
    read16,
    set_datagram_end,
    set_transport_checksum,
    sum_of,
    transport_of,
    write16,
)
from dataplane.ports.kernel.layout import KERNEL

NOTE_SIZE = 10
FLAGS, SEGMENT_KIND, HEADERS_SIZE, SEGMENT_SIZE, CHECKSUM_START, CHECKSUM_OFFSET = 0, 1, 2, 4, 6, 8
NEEDS_CHECKSUM = 1
_TCP_V4, _TCP_V6, _UDP_SEGMENTS, _HAS_ECN = 1, 4, 5, 0x80
# Where the checksum lies tells these protocols apart.
_IN_UDP, _IN_SCTP, _IN_TCP = 6, 8, 16
#: The TCP flags that only a GSO packet's last segment keeps, and only its first.
OF_LAST, OF_FIRST = 0x01 | 0x08, 0x80


@native
def finish_checksum(m: int, note: int, frame: int, size: int) -> None:
    start, offset = frame + load16(note, CHECKSUM_START), load16(note, CHECKSUM_OFFSET)
    end = frame + size
    if offset == _IN_SCTP and start + offset + 4 <= end:
        store32(start, offset, 0)
        crc = 0xFFFFFFFF
        for place in range(start, end):
            crc = load32(m, KERNEL.crc_table + 4 * ((crc ^ load8(place, 0)) & 0xFF)) ^ crc >> 8
        store32(start, offset, ~crc)
    elif start + offset + 2 <= end:
        # The field holds the pseudo-header's sum.
        checksum = checksum_of(sum_of(start, end))
        store16(start, offset, 0xFFFF if checksum == 0 and offset == _IN_UDP else checksum)


@inline
def segmented_protocol(note: int) -> int:
    kind = load8(note, SEGMENT_KIND) & ~_HAS_ECN
    return TCP if kind in (_TCP_V4, _TCP_V6) else UDP if kind == _UDP_SEGMENTS else 0


@native
def find_headers(note: int, frame: int, ip: int, end: int) -> tuple[int, int, int]:
    """The innermost IP header, the transport header to repeat, and its payload; or zeros."""
    protocol, header = transport_of(ip, end)
    wanted, start = segmented_protocol(note), frame + load16(note, CHECKSUM_START)
    if load8(note, FLAGS) & NEEDS_CHECKSUM and header < start < end:
        ip, protocol, header = _tunnelled_ip(header, start, end), wanted, start
    if ip == 0 or wanted == 0 or protocol != wanted or header + 20 * (wanted == TCP) > end:
        return 0, 0, 0
    payload = header + (4 * (load8(header, 12) >> 4) if protocol == TCP else 8)
    if payload > end or payload - header < (20 if protocol == TCP else 8):
        return 0, 0, 0
    return ip, header, payload


@inline
def _tunnelled_ip(tunnel: int, header: int, end: int) -> int:
    """Whatever the tunnel is, its IP header ends where the transport header begins."""
    for size in range(20, 64, 4):
        ip = header - size
        if ip >= tunnel and header_size(ip) == size:
            if is_ipv4(ip) and read16(ip + 2) == end - ip:
                return ip
            if load8(ip, 0) >> 4 == 6 and read16(ip + 4) == end - header:
                return ip
    return 0


@native
def mend_segment(
    protocol: int, ip: int, header: int, end: int, number: int, offset: int, is_last: int
) -> None:
    """Make the headers, which are copies, fit the payload from `offset`, but for its checksum."""
    if protocol == TCP:
        store32(header, 4, swapped(swapped(load32(header, 4), 4) + offset, 4))
        unwanted = (0 if is_last else OF_LAST) | (OF_FIRST if number else 0)
        store8(header, 13, load8(header, 13) & ~unwanted)
    else:
        write16(header + 4, end - header)
    _mend_ip(ip, end, number)


@inline
def checksum_offset(protocol: int) -> int:
    return _IN_TCP if protocol == TCP else _IN_UDP


@inline
def set_checksum(protocol: int, ip: int, header: int, end: int) -> None:
    set_transport_checksum(ip, protocol, header, end, header + checksum_offset(protocol))


@inline
def segment_kind(protocol: int, ip: int, header: int) -> int:
    if protocol == UDP:
        return _UDP_SEGMENTS
    return (_TCP_V4 if is_ipv4(ip) else _TCP_V6) | (_HAS_ECN if load8(header, 13) & OF_FIRST else 0)


@native
def mend_tunnel(ip: int, end: int, number: int) -> None:
    protocol, header = transport_of(ip, end)
    if protocol == UDP:
        write16(header + 4, end - header)
        if load16(header, _IN_UDP):
            set_transport_checksum(ip, UDP, header, end, header + _IN_UDP)
    elif protocol == GRE and load8(header, 0) & 0x80:
        store16(header, 4, 0)
        store16(header, 4, checksum_of(sum_of(header, end)))
    _mend_ip(ip, end, number)


@inline
def _mend_ip(ip: int, end: int, number: int) -> None:
    if is_ipv4(ip):
        write16(ip + 4, read16(ip + 4) + number)
    set_datagram_end(ip, end)
