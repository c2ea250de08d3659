"""A GSO or GRO packet's way across an NF that reads only headers.

The NF sees each segment, so it counts, meters and drops as it would on a wire. But only a segment's
first bytes are made, and no checksum. Segments that leave alike are then sent as one GSO packet
again, with their payload where it arrived and their checksums left to offload.
"""

from dataplane.compiler.segments import FAMILIES
from dataplane.native.arithmetic import add, smaller
from dataplane.native.intrinsics import (
    load8,
    load16,
    load32,
    load64,
    move_memory,
    store8,
    store16,
    store32,
    store64,
    swapped,
)
from dataplane.native.marks import cold, inline, native
from dataplane.ports.batch import CAPTURED, VERDICT
from dataplane.ports.forwarding.layout import BURST, LOOP, PORT, ROUTE
from dataplane.ports.forwarding.native.bursts import (
    admit,
    bridged_to,
    descriptor_at,
    dispatch,
    flush_ports,
    longest_frame,
    run_nf,
    way_of,
)
from dataplane.ports.forwarding.native.context import libc, port_at
from dataplane.ports.forwarding.native.fates import DONT_WAIT, settle
from dataplane.ports.forwarding.native.routing import (
    address_frame,
    count_hop,
    is_sound,
    route_for,
    ttl_at,
)
from dataplane.ports.forwarding.native.wire import (
    DONT_FRAGMENT,
    ETHERNET,
    TCP,
    VLAN,
    checksum_of,
    datagram_size,
    find_ip,
    header_size,
    is_ipv4,
    pseudo_header_sum,
    read16,
    set_datagram_end,
    write16,
)
from dataplane.ports.kernel.layout import HEAD_SIZE, KERNEL
from dataplane.ports.kernel.native.offloads import (
    CHECKSUM_OFFSET,
    CHECKSUM_START,
    FLAGS,
    HEADERS_SIZE,
    NEEDS_CHECKSUM,
    NOTE_SIZE,
    OF_FIRST,
    OF_LAST,
    SEGMENT_KIND,
    SEGMENT_SIZE,
    checksum_offset,
    mend_segment,
    segment_kind,
    set_checksum,
)

_IPV4, _IPV6 = FAMILIES["ipv4"], FAMILIES["ipv6"]


@inline
def can_cross_whole(m: int, frame: int, ip: int, header: int, end: int, has_tag: bool) -> bool:
    """Only if the parser has a shortcut for it, and no hook is to be shown its segments."""
    family = _IPV4 if is_ipv4(ip) else _IPV6
    if load64(m, LOOP.reads_only_headers) & family == 0 or load64(m, LOOP.observer):
        return False
    if load64(m, LOOP.is_routed) and not (is_sound(ip, end) and load8(ttl_at(ip), 0) > 1):
        return False
    if ip != frame + ETHERNET:
        return False
    if is_ipv4(ip):
        return header == ip + 20 and read16(ip + 6) & ~DONT_FRAGMENT == 0
    return header == ip + 40 and not has_tag


@native
def cross_whole(m: int, number: int, frame: int, end: int, protocol: int, step: int) -> None:
    """The burst is empty, and is again afterwards."""
    ip = find_ip(frame, end - frame)
    header = ip + header_size(ip)
    payload = header + (4 * (load8(header, 12) >> 4) if protocol == TCP else 8)
    _make_mask(m, ip - frame, header - frame, payload - frame, protocol)
    start = payload
    while start < end:
        data = start
        while start < end and load64(m, LOOP.count) < BURST:
            head, part = _head_of(m, load64(m, LOOP.count)), smaller(step, end - start)
            size, moved, offset = payload - frame + part, head - frame, start - payload
            move_memory(head, frame, HEAD_SIZE)
            move_memory(payload + moved, start, smaller(part, HEAD_SIZE - (payload - frame)))
            start += part
            count, is_last = offset // step, start == end
            mend_segment(protocol, ip + moved, header + moved, head + size, count, offset, is_last)
            admit(m, number, head, size, 0)
        run_nf(m)
        _leave(m, ip - frame, header - frame, payload - frame, protocol, data, step)


@inline
def _head_of(m: int, row: int) -> int:
    return load64(m, LOOP.pieces) + HEAD_SIZE * row


@inline
def _make_mask(m: int, ip: int, header: int, payload: int, protocol: int) -> None:
    """From here on, `ip`, `header` and `payload` are offsets in a frame."""
    mask = m + KERNEL.mask
    for place in range(0, HEAD_SIZE, 8):
        store64(mask, place, -1 if place + 8 <= payload else (1 << 8 * (payload - place & 7)) - 1)
    if header == ip + 20:
        store32(mask, ip + 2, 0)
        store16(mask, ip + 10, 0)
    else:
        store16(mask, ip + 4, 0)
    store32(mask, header + 4, 0)
    if protocol == TCP:
        store8(mask, header + 13, ~(OF_FIRST | OF_LAST))
        store16(mask, header + checksum_offset(protocol), 0)


@native
def _leave(m: int, ip: int, header: int, payload: int, protocol: int, data: int, step: int) -> None:
    """`data` is the first row's payload."""
    row, count = 0, load64(m, LOOP.count)
    while row < count:
        stop = row + 1
        if load16(descriptor_at(m, row), VERDICT) == 0 and _has_its_length(m, row, ip):
            limit = smaller(count, row + (0xFFFF - (payload - ip)) // step)
            while stop < limit and _follows(m, row, stop, ip, header, payload, protocol):
                stop += 1
        own = data + step * row
        if stop == row + 1 or not _send(m, row, stop, ip, header, payload, protocol, own):
            for single in range(row, stop):
                _send_alone(m, single, ip, header, payload, protocol, data + step * single)
        row = stop
    store64(m, LOOP.count, 0)


@inline
def _size_of(m: int, row: int) -> int:
    return load32(descriptor_at(m, row), CAPTURED)


@inline
def _has_its_length(m: int, row: int, ip: int) -> bool:
    return ip + datagram_size(_head_of(m, row) + ip) == _size_of(m, row)


@inline
def _follows(
    m: int, first: int, row: int, ip: int, header: int, payload: int, protocol: int
) -> bool:
    """Whether segmenting a packet with the first row's headers would give this row's."""
    head, before, model = _head_of(m, row), _head_of(m, row - 1), _head_of(m, first)
    differences = load16(descriptor_at(m, row), VERDICT)
    differences |= way_of(descriptor_at(m, row)) ^ way_of(descriptor_at(m, first))
    for place in range(0, payload, 8):
        differences |= (load64(head, place) ^ load64(model, place)) & load64(m, KERNEL.mask + place)
    if header == ip + 20:
        differences |= read16(head + ip + 4) - read16(before + ip + 4) - 1 & 0xFFFF
    if protocol == TCP:
        advance = swapped(load32(head, header + 4), 4) - swapped(load32(before, header + 4), 4)
        differences |= advance - (_size_of(m, first) - payload) & 0xFFFFFFFF
        differences |= load8(before, header + 13) & OF_LAST | load8(head, header + 13) & OF_FIRST
    else:
        differences |= read16(head + header + 4) - (_size_of(m, row) - header)
    return differences == 0 and _has_its_length(m, row, ip)


@inline
def _send(
    m: int, row: int, stop: int, ip: int, header: int, payload: int, protocol: int, data: int
) -> bool:
    """Some rows as one packet, unless their way out needs more than that can have."""
    head, step, count = _head_of(m, row), _size_of(m, row) - payload, stop - row
    port = _way_out(m, row, head, ip, header)
    if port == 0:
        return False
    total = step * (count - 1) + _size_of(m, stop - 1) - payload
    set_datagram_end(head + ip, head + payload + total)
    if protocol == TCP:
        last_flags = load8(_head_of(m, stop - 1), header + 13) & OF_LAST
        store8(head, header + 13, load8(head, header + 13) | last_flags)
    else:
        write16(head + header + 4, payload - header + total)
    pseudo = pseudo_header_sum(head + ip, protocol, payload - header + total)
    store16(head, header + checksum_offset(protocol), checksum_of(pseudo) ^ 0xFFFF)
    note, parts = m + KERNEL.gso_note, m + KERNEL.gso_parts
    store8(note, FLAGS, NEEDS_CHECKSUM)
    store8(note, SEGMENT_KIND, segment_kind(protocol, head + ip, head + header))
    store16(note, HEADERS_SIZE, payload)
    store16(note, SEGMENT_SIZE, step)
    store16(note, CHECKSUM_START, header)
    store16(note, CHECKSUM_OFFSET, checksum_offset(protocol))
    _set_part(parts, 0, note, NOTE_SIZE)
    _set_part(parts, 1, head, payload)
    _set_part(parts, 2, data, total)
    sender = load64(m, KERNEL.gso_senders + 8 * load64(port, PORT.number))
    result = libc(m, LOOP.sendmmsg, sender, m + KERNEL.gso_message, 1, DONT_WAIT, 0, 0)
    if result > 0:
        add(port, PORT.sent, count)
        add(port, PORT.sent_bytes, count * payload + total)
    for _ in range(count):
        settle(m, result)
    return True


@inline
def _set_part(parts: int, number: int, address: int, size: int) -> None:
    store64(parts, 16 * number, address)
    store64(parts, 16 * number + 8, size)


@inline
def _way_out(m: int, row: int, head: int, ip: int, header: int) -> int:
    """The port, for which the headers are then ready; or 0, and they are as they were."""
    size, way = _size_of(m, row), way_of(descriptor_at(m, row))
    if find_ip(head, size) != head + ip or header_size(head + ip) != header - ip:
        return 0
    if way or load64(m, LOOP.is_routed) == 0:
        port = port_at(m, bridged_to(m, row, way, head))
        # The kernel finds the IP header behind no other tag.
        is_plain = ip == ETHERNET or read16(head + 12) == VLAN
        fits = is_plain and size <= longest_frame(port, head)
        return port if fits and load64(port, PORT.is_up) else 0
    route = route_for(m, head + ip)
    if load64(route, ROUTE.port) < 0 or load8(ttl_at(head + ip), 0) <= 1:
        return 0
    port = port_at(m, load64(route, ROUTE.port))
    if load64(port, PORT.is_up) == 0 or size - ip > load64(route, ROUTE.mtu):
        return 0
    if not address_frame(port, route, head, head + ip):
        return 0
    count_hop(head + ip)
    return port


@cold
def _send_alone(
    m: int, row: int, ip: int, header: int, payload: int, protocol: int, data: int
) -> None:
    verdict = load16(descriptor_at(m, row), VERDICT)
    if verdict == 0 or verdict == load64(m, LOOP.controller_verdict):
        frame, size = _head_of(m, BURST), _size_of(m, row)
        move_memory(frame, _head_of(m, row), payload)
        move_memory(frame + payload, data, size - payload)
        set_checksum(protocol, frame + ip, frame + header, frame + size)
        dispatch(m, row, frame, size)
        flush_ports(m)
