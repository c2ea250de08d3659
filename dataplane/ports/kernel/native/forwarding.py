"""A burst's way through the NF, and out of a port."""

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
    store16,
    store32,
    store64,
)
from dataplane.native.marks import cold, inline, native
from dataplane.ports.batch import (
    ADDRESS,
    CAPTURED,
    DESCRIPTOR_SIZE,
    LINK,
    ORIGIN,
    TIME,
    VERDICT,
    WIRE,
)
from dataplane.ports.kernel.layout import (
    LINK_DOWN,
    LOOP,
    NO_ROUTE,
    NOT_ROUTABLE,
    PORT,
    ROUTE,
    TOO_BIG,
    TTL_EXPIRED,
)
from dataplane.ports.kernel.native.context import libc, lose, port_at, show
from dataplane.ports.kernel.native.icmp import answer_too_big, write_fragment
from dataplane.ports.kernel.native.routing import (
    address_frame,
    count_hop,
    route_for,
    send_through_kernel,
    ttl_at,
)
from dataplane.ports.kernel.native.sending import DONT_WAIT, enqueue, flush, send_now, settle
from dataplane.ports.kernel.native.wire import (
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
def admit(m: int, number: int, frame: int, size: int) -> None:
    """Add a frame from port `number` to the burst, which has room for it."""
    count = load64(m, LOOP.count)
    descriptor = m + LOOP.descriptors + DESCRIPTOR_SIZE * count
    store64(descriptor, ADDRESS, frame)
    store64(descriptor, TIME, load64(m, LOOP.now))
    store32(descriptor, CAPTURED, size)
    store32(descriptor, WIRE, size)
    store16(descriptor, LINK, _ETHERNET_LINK)
    store32(descriptor, ORIGIN, number)
    sender = mac_at(frame + 6)
    store64(m, LOOP.senders + 8 * count, -1 if sender == mac_at(frame) else sender)
    store64(m, LOOP.count, count + 1)


@native
def run_burst(m: int) -> None:
    _forward(m)
    size = load64(m, LOOP.answer_size)
    if size:
        admit(m, load64(m, LOOP.answer_port), m + LOOP.answer, size)
        _forward(m)
        store64(m, LOOP.answer_size, 0)
    store64(m, LOOP.pieces_used, 0)


@native
def _forward(m: int) -> None:
    count, descriptors = load64(m, LOOP.count), m + LOOP.descriptors
    store64(load64(m, LOOP.spare_word), 0, load64(m, LOOP.spare))
    call(load64(m, LOOP.process), load64(m, LOOP.arena), descriptors, count, 0, 0, 0)
    add(m, LOOP.packets, count)
    for row in range(count):
        descriptor = descriptors + DESCRIPTOR_SIZE * row
        frame, size = load64(descriptor, ADDRESS), load32(descriptor, CAPTURED)
        verdict, origin = load16(descriptor, VERDICT), load32(descriptor, ORIGIN)
        store64(m, LOOP.last_loss, verdict)
        if verdict:
            if verdict == load64(m, LOOP.controller_verdict):
                _send_to_controller(m, origin, frame, size)
        elif load64(m, LOOP.is_routed):
            _route(m, frame, size)
        else:
            # What the NF has addressed to its sender goes back.
            is_answer = mac_at(frame) == load64(m, LOOP.senders + 8 * row)
            _bridge(m, origin if is_answer else 1 - origin, frame, size)
        show(m, frame, size, load64(m, LOOP.last_loss))
    for number in range(load64(m, LOOP.port_count)):
        flush(m, port_at(m, number))
    store64(m, LOOP.count, 0)


@inline
def _bridge(m: int, number: int, frame: int, size: int) -> None:
    port = port_at(m, number)
    # A packet socket allows for one tag of 802.1Q on top of the MTU, and for no other.
    longest = load64(port, PORT.mtu) + ETHERNET + (4 if read16(frame + 12) == VLAN else 0)
    if load64(port, PORT.is_up) == 0:
        lose(m, LINK_DOWN)
    elif size <= longest:
        enqueue(port, frame, size)
    else:
        ip = find_ip(frame, size)
        _send_oversized(m, number, 0, frame, ip, frame + size, longest - (ip - frame))


@inline
def _route(m: int, frame: int, size: int) -> None:
    ip = find_ip(frame, size)
    if ip == 0 or ip + datagram_size(ip) > frame + size:
        lose(m, NOT_ROUTABLE)
        return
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
            enqueue(port, frame, smaller(size, ip + mtu - frame))
        else:
            settle(m, send_through_kernel(m, port, ip))


@cold
def _send_oversized(
    m: int, number: int, route: int, frame: int, ip: int, end: int, mtu: int
) -> None:
    if ip == 0 or not mtu < datagram_size(ip) <= end - ip or mtu < header_size(ip) + 8:
        lose(m, TOO_BIG)
        return
    if not is_ipv4(ip) or read16(ip + 6) & DONT_FRAGMENT:
        answer_too_big(m, number, frame, ip, end, mtu)
        lose(m, TOO_BIG)
        return
    port, out = port_at(m, number), m + LOOP.scratch
    is_addressed = route == 0 or address_frame(port, route, frame, ip)
    total, step, result = datagram_size(ip) - header_size(ip), mtu - header_size(ip) & -8, 1
    for start in range(0, total, step):
        size = write_fragment(out, frame, ip, start, smaller(step, total - start)) - out
        if is_addressed:
            result = smaller(result, send_now(m, port, PORT.sender, out, size, 0, 0))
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
