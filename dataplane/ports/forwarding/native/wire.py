"""The little that ports need to know of Ethernet, IP and checksums."""

from dataplane.native.intrinsics import load8, load16, load32, load64, shift_right, store16, swapped
from dataplane.native.marks import inline, native

ETHERNET = 14
IPV4, IPV6, VLAN, SERVICE_VLAN = 0x0800, 0x86DD, 0x8100, 0x88A8
ICMP, TCP, UDP, GRE, ICMPV6 = 1, 6, 17, 47, 58
DONT_FRAGMENT, MORE_FRAGMENTS, FRAGMENT_OFFSET = 0x4000, 0x2000, 0x1FFF


@inline
def read16(address: int) -> int:
    return swapped(load16(address, 0), 2)


@inline
def write16(address: int, value: int) -> None:
    store16(address, 0, swapped(value, 2))


@inline
def mac_at(address: int) -> int:
    return load32(address, 0) | load16(address, 4) << 32


@inline
def is_ipv4(ip: int) -> bool:
    return load8(ip, 0) >> 4 == 4


@inline
def header_size(ip: int) -> int:
    return 4 * (load8(ip, 0) & 15) if is_ipv4(ip) else 40


@inline
def datagram_size(ip: int) -> int:
    return read16(ip + 2) if is_ipv4(ip) else 40 + read16(ip + 4)


@native
def find_ip(frame: int, size: int) -> int:
    """The address of a frame's whole IP header, past any tags, or 0."""
    place, end = frame + 12, frame + size
    while place + 6 <= end and read16(place) in (VLAN, SERVICE_VLAN):
        place += 4
    ip = place + 2
    if ip + 20 > end or header_size(ip) < 20 or ip + header_size(ip) > end:
        return 0
    version = load8(ip, 0) >> 4
    is_ip = (read16(place) == IPV4 and version == 4) or (read16(place) == IPV6 and version == 6)
    return ip if is_ip else 0


@native
def transport_of(ip: int, end: int) -> tuple[int, int]:
    """The protocol behind an IP header and its extensions, and that header's address."""
    if is_ipv4(ip):
        return load8(ip, 9), ip + header_size(ip)
    protocol, place = load8(ip, 6), ip + 40
    while protocol in (0, 43, 60) and place + 8 <= end:
        protocol, place = load8(place, 0), place + 8 + 8 * load8(place, 1)
    return protocol, place


@native
def sum_of(start: int, end: int) -> int:
    """The words between two addresses, added in the processor's byte order."""
    total = 0
    while start + 8 <= end:
        word = load64(start, 0)
        total += (word & 0xFFFFFFFF) + shift_right(word, 32)
        start += 8
    while start + 2 <= end:
        total += load16(start, 0)
        start += 2
    return total + load8(start, 0) if start < end else total


@inline
def checksum_of(total: int) -> int:
    while total >> 16:
        total = (total & 0xFFFF) + (total >> 16)
    return total ^ 0xFFFF


@inline
def pseudo_header_sum(ip: int, protocol: int, length: int) -> int:
    addresses = sum_of(ip + 12, ip + 20) if is_ipv4(ip) else sum_of(ip + 8, ip + 40)
    return addresses + swapped(protocol, 2) + swapped(length, 2)


@native
def set_transport_checksum(ip: int, protocol: int, header: int, end: int, field: int) -> None:
    store16(field, 0, 0)
    checksum = checksum_of(pseudo_header_sum(ip, protocol, end - header) + sum_of(header, end))
    store16(field, 0, 0xFFFF if checksum == 0 and protocol == UDP else checksum)


@native
def set_datagram_end(ip: int, end: int) -> None:
    """Write an IP header's length, and with that its checksum."""
    if is_ipv4(ip):
        write16(ip + 2, end - ip)
        store16(ip, 10, 0)
        store16(ip, 10, checksum_of(sum_of(ip, ip + header_size(ip))))
    else:
        write16(ip + 4, end - ip - 40)
