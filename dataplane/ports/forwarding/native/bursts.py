"""A burst's way through the NF, and out of a port."""

from dataplane.language.packets.copies import WAY as WAY_BITS
from dataplane.language.packets.numbers import Link
from dataplane.native.arithmetic import add, smaller
from dataplane.native.intrinsics import (
    call,
    load8,
    load16,
    load32,
    load64,
    move_memory,
    store8,
    store64,
)
from dataplane.native.marks import cold, inline, native
from dataplane.ports.batch import (
    ADDRESS,
    CAPTURED,
    DESCRIPTOR_SIZE,
    HAS_COPIES,
    LINK,
    TIME,
    VERDICT,
    WAY,
)
from dataplane.ports.copies import LISTED
from dataplane.ports.forwarding.layout import (
    IN_TURN,
    LINK_DOWN,
    LOOP,
    NO_ROUTE,
    NOT_ROUTABLE,
    PORT,
    ROUTE,
    THIS_HOST,
    TOO_BIG,
    TTL_EXPIRED,
)
from dataplane.ports.forwarding.native.context import (
    context_of,
    drive,
    libc,
    lose,
    origin_of,
    port_at,
)
from dataplane.ports.forwarding.native.fates import DONT_WAIT, enqueue, refuse, settle, show, spend
from dataplane.ports.forwarding.native.holding import hold_packet
from dataplane.ports.forwarding.native.icmp import answer_expired, answer_too_big, write_fragment
from dataplane.ports.forwarding.native.locks import lock, release_others, stop_others, unlock
from dataplane.ports.forwarding.native.routing import (
    address_frame,
    count_hop,
    is_sound,
    route_for,
    send_through_kernel,
    ttl_at,
)
from dataplane.ports.forwarding.native.wire import (
    DONT_FRAGMENT,
    ETHERNET,
    VLAN,
    datagram_size,
    find_ip,
    header_size,
    is_ipv4,
    mac_at,
    read16,
)

_ETHERNET_LINK = int(Link.ETHERNET)
_LONGEST_FOR_CONTROLLER = 0xFFFF


@inline
def is_passing_through(m: int, frame: int, size: int) -> bool:
    """Of a frame to a routed port's own MAC address."""
    ip = find_ip(frame, size)
    return ip == frame + ETHERNET and load64(route_for(m, ip), ROUTE.port) != THIS_HOST


@inline
def may_be_routed(m: int, number: int, frame: int, size: int) -> bool:
    """Of one that is passing through. If not, it is counted."""
    ip = frame + ETHERNET
    if not is_sound(ip, frame + size):
        refuse(m, NOT_ROUTABLE, frame, size)
        return False
    if load8(ttl_at(ip), 0) <= 1:
        answer_expired(m, port_at(m, number), frame, ip, frame + size)
        refuse(m, TTL_EXPIRED, frame, size)
        return False
    return True


@inline
def admit(m: int, number: int, frame: int, size: int, buffer: int) -> None:
    """Add a frame from port `number` to the burst, which has room for it."""
    count = load64(m, LOOP.count)
    describe(m, count, number, frame, size, buffer)
    store64(m, LOOP.count, count + 1)


@inline
def describe(m: int, row: int, number: int, frame: int, size: int, buffer: int) -> None:
    descriptor = descriptor_at(m, row)
    store64(descriptor, ADDRESS, frame)
    store64(descriptor, TIME, load64(m, LOOP.now))
    # The length on the wire follows the captured one; the verdict and both ports follow the link.
    store64(descriptor, CAPTURED, size << 32 | size)
    store64(descriptor, LINK, load64(port_at(m, number), PORT.ingress) << 32 | _ETHERNET_LINK)
    sender = mac_at(frame + 6)
    store64(m, LOOP.senders + 8 * row, -1 if sender == mac_at(frame) else sender)
    store64(m, LOOP.buffers + 8 * row, buffer)


@inline
def descriptor_at(m: int, row: int) -> int:
    return m + LOOP.descriptors + DESCRIPTOR_SIZE * row  # type: ignore[no-any-return]


@native
def forward_burst(m: int) -> None:
    run_nf(m)
    count, is_observed = load64(m, LOOP.count), load64(m, LOOP.observer)
    for row in range(count):
        descriptor = descriptor_at(m, row)
        frame, size = load64(descriptor, ADDRESS), load32(descriptor, CAPTURED)
        verdict = load16(descriptor, VERDICT)
        if load16(descriptor, WAY) & HAS_COPIES:
            _send_copies(m, row)
        if verdict and hold_packet(m, verdict, origin_of(m, descriptor), frame, size):
            spend(m, load64(m, LOOP.buffers + 8 * row))
            continue
        if is_observed:
            store64(m, LOOP.last_loss, verdict)
        spend(m, dispatch(m, row, frame, size))
        if is_observed:
            show(m, frame, size)
    flush_ports(m)
    store64(m, LOOP.count, 0)


@native
def _send_copies(m: int, row: int) -> None:
    store64(m, LOOP.is_copy, 1)
    is_last = 0
    while not is_last:
        listed = load64(m, LOOP.next_copy)
        copy, is_last = listed + LISTED.descriptor, load64(listed, LISTED.is_last)
        store64(m, LOOP.next_copy, load64(listed, LISTED.next))
        add(m, LOOP.copies, 1)
        if load16(copy, VERDICT):
            add(m, LOOP.dropped_copies + 8 * load16(copy, VERDICT), 1)
            if load16(copy, VERDICT) == load64(m, LOOP.controller_verdict):
                origin = origin_of(m, descriptor_at(m, row))
                _send_to_controller(m, origin, load64(copy, ADDRESS), load32(copy, CAPTURED))
        else:
            _send(m, row, way_of(copy), load64(copy, ADDRESS), load32(copy, CAPTURED), 0)
    store64(m, LOOP.is_copy, 0)


@inline
def way_of(descriptor: int) -> int:
    return load16(descriptor, WAY) & WAY_BITS


@inline
def flush_ports(m: int) -> None:
    for number in range(load64(m, LOOP.port_count)):
        if load64(port_at(m, number), PORT.queued):
            drive(m, LOOP.flush, port_at(m, number), 0, 0)


@inline
def run_nf(m: int) -> None:
    count = load64(m, LOOP.count)
    add(m, LOOP.packets, count)
    if load64(m, LOOP.needs_others):
        _run_in_turn(m)
        return
    lock(m, load64(m, LOOP.is_shared))
    store64(load64(m, LOOP.spare_word), 0, load64(m, LOOP.spare))
    store64(load64(m, LOOP.last_copy_word), 0, m + LOOP.next_copy)
    _process(m, m + LOOP.descriptors, count)
    unlock(m, load64(m, LOOP.is_shared))


@inline
def _process(m: int, descriptors: int, count: int) -> None:
    process, arena = load64(m, LOOP.process), load64(m, LOOP.arena)
    if load64(m, LOOP.tap):
        call(
            load64(m, LOOP.tap), load64(m, LOOP.tap_context), process, arena, descriptors, count, 0
        )
    else:
        call(process, arena, descriptors, count, 0, 0, 0)


@cold
def _run_in_turn(m: int) -> None:
    """On the first worker, if any packet of the burst needs more than one worker's state."""
    stop_others(m)
    spare = load64(m, LOOP.spare)
    for row in range(load64(m, LOOP.count)):
        own = context_of(m, load8(m, LOOP.choices + row) & ~IN_TURN)
        _advance_all(m)
        store64(load64(own, LOOP.spare_word), 0, spare)
        _process(own, descriptor_at(m, row), 1)
        spare = load64(load64(own, LOOP.spare_word), 0)
    _advance_all(m)
    store64(m, LOOP.needs_others, 0)
    release_others(m)


@native
def _advance_all(m: int) -> None:
    """That also empties their journals of what another worker's packet has changed."""
    for worker in range(load64(m, LOOP.workers)):
        own = context_of(m, worker)
        call(load64(own, LOOP.advance), load64(own, LOOP.arena), load64(m, LOOP.now), 0, 0, 0, 0)


@inline
def dispatch(m: int, row: int, frame: int, size: int) -> int:
    """Send a row's frame on by its verdict. Return its buffer, unless a port has that now."""
    descriptor, buffer = descriptor_at(m, row), load64(m, LOOP.buffers + 8 * row)
    verdict = load16(descriptor, VERDICT)
    if verdict:
        if verdict == load64(m, LOOP.controller_verdict):
            _send_to_controller(m, origin_of(m, descriptor), frame, size)
        return buffer
    return _send(m, row, way_of(descriptor), frame, size, buffer)


@inline
def _send(m: int, row: int, way: int, frame: int, size: int, buffer: int) -> int:
    if way == 0 and load64(m, LOOP.is_routed):
        return _route(m, frame, size, buffer)
    number = bridged_to(m, row, way, frame)
    port = port_at(m, number)
    if load64(port, PORT.is_up) == 0:
        lose(m, LINK_DOWN)
    elif size <= load64(port, PORT.mtu) + ETHERNET or size <= longest_frame(port, frame):
        enqueue(m, port, frame, size, buffer)
        return 0
    else:
        ip = find_ip(frame, size)
        mtu = longest_frame(port, frame) - (ip - frame)
        _send_oversized(m, number, 0, frame, ip, frame + size, mtu)
    return buffer


@inline
def bridged_to(m: int, row: int, way: int, frame: int) -> int:
    """Unless the NF has chosen a port, what it has addressed to its sender goes back."""
    if way:
        return load8(m, LOOP.places + way - 1)
    origin = origin_of(m, descriptor_at(m, row))
    is_answer = mac_at(frame) == load64(m, LOOP.senders + 8 * row)
    return origin if is_answer else load64(port_at(m, origin), PORT.peer)


@inline
def longest_frame(port: int, frame: int) -> int:
    """A packet socket allows for one tag of 802.1Q on top of the MTU, and for no other."""
    return load64(port, PORT.mtu) + ETHERNET + (4 if read16(frame + 12) == VLAN else 0)


@native
def _route(m: int, frame: int, size: int, buffer: int) -> int:
    ip = find_ip(frame, size)
    if ip == 0 or ip + datagram_size(ip) > frame + size:
        lose(m, NOT_ROUTABLE)
        return buffer
    route = route_for(m, ip)
    number = load64(route, ROUTE.port)
    if number < 0:
        lose(m, NO_ROUTE)
    elif load8(ttl_at(ip), 0) <= 1:
        lose(m, TTL_EXPIRED)
    elif load64(port_at(m, number), PORT.is_up) == 0:
        lose(m, LINK_DOWN)
    else:
        count_hop(ip)
        port, mtu = port_at(m, number), load64(route, ROUTE.mtu)
        if datagram_size(ip) > mtu:
            _send_oversized(m, number, route, frame, ip, frame + size, mtu)
        elif address_frame(port, route, frame, ip):
            enqueue(m, port, frame, smaller(size, ip + mtu - frame), buffer)
            return 0
        else:
            settle(m, send_through_kernel(m, port, ip))
    return buffer


@cold
def _send_oversized(
    m: int, number: int, route: int, frame: int, ip: int, end: int, mtu: int
) -> None:
    if ip == 0 or not mtu < datagram_size(ip) <= end - ip or mtu < header_size(ip) + 8:
        lose(m, TOO_BIG)
        return
    if not is_ipv4(ip) or read16(ip + 6) & DONT_FRAGMENT:
        # A mirror's link says nothing of the packet's own path.
        if load64(m, LOOP.is_copy) == 0:
            answer_too_big(m, number, frame, ip, end, mtu)
        lose(m, TOO_BIG)
        return
    port, out = port_at(m, number), m + LOOP.scratch
    is_addressed = route == 0 or address_frame(port, route, frame, ip)
    total, step, result = datagram_size(ip) - header_size(ip), mtu - header_size(ip) & -8, 1
    for start in range(0, total, step):
        size = write_fragment(out, frame, ip, start, smaller(step, total - start)) - out
        if is_addressed:
            result = smaller(result, drive(m, LOOP.send, port, out, size))
        else:
            result = smaller(result, send_through_kernel(m, port, out + ip - frame))
    settle(m, result)


@cold
def _send_to_controller(m: int, origin: int, frame: int, size: int) -> None:
    """A message of the port's number, counting from 1, and the frame."""
    out, size = m + LOOP.scratch, smaller(size, _LONGEST_FOR_CONTROLLER)
    store8(out, 0, origin + 1)
    move_memory(out + 1, frame, size)
    if libc(m, LOOP.sendto, load64(m, LOOP.controller), out, size + 1, DONT_WAIT, 0, 0) < 0:
        add(m, LOOP.unsent_to_controller, 1)
