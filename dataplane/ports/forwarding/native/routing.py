"""Routing by copies of the kernel's routes and neighbours."""

from socket import AF_INET, AF_INET6

from dataplane.language.bits import IPV4_MAPPED
from dataplane.native.intrinsics import (
    below,
    load8,
    load32,
    load64,
    move_memory,
    store8,
    store16,
    store64,
    swapped,
    zero_memory,
)
from dataplane.native.marks import inline, native
from dataplane.ports.forwarding.layout import LOOP, NEIGHBOUR, PORT, ROUTE
from dataplane.ports.forwarding.native.context import drive, libc
from dataplane.ports.forwarding.native.fates import DONT_WAIT, count_sent
from dataplane.ports.forwarding.native.wire import (
    checksum_of,
    datagram_size,
    header_size,
    is_ipv4,
    set_datagram_end,
    sum_of,
)

_FAMILY_V4, _FAMILY_V6 = int(AF_INET), int(AF_INET6)
_SOCKET_ADDRESS_SIZE = 28


@inline
def destination(ip: int) -> tuple[int, int]:
    if is_ipv4(ip):
        return 0, IPV4_MAPPED | swapped(load32(ip, 16), 4)
    high = swapped(load64(ip, 24), 8)
    # An IPv6 packet must not take IPv4's routes. Nothing in ::/64 is routed.
    return high, swapped(load64(ip, 32), 8) if high else 0


@native
def bisect(records: int, count: int, stride: int, high: int, low: int) -> int:
    """The last record whose address is not above this one. The first one's is 0."""
    while count > 1:
        half = count >> 1
        probe = records + stride * half
        first = load64(probe, 0)
        if not (below(high, first) or (high == first and below(low, load64(probe, 8)))):
            records = probe
        count -= half
    return records


@inline
def route_for(m: int, ip: int) -> int:
    high, low = destination(ip)
    return bisect(load64(m, LOOP.routes), load64(m, LOOP.route_count), ROUTE.size, high, low)


@inline
def is_sound(ip: int, end: int) -> bool:
    if not header_size(ip) <= datagram_size(ip) <= end - ip:
        return False
    return not is_ipv4(ip) or checksum_of(sum_of(ip, ip + header_size(ip))) == 0


@inline
def ttl_at(ip: int) -> int:
    return ip + (8 if is_ipv4(ip) else 7)


@inline
def count_hop(ip: int) -> None:
    store8(ttl_at(ip), 0, load8(ttl_at(ip), 0) - 1)
    set_datagram_end(ip, ip + datagram_size(ip))


@inline
def address_frame(port: int, route: int, frame: int, ip: int) -> bool:
    """Write the frame's MAC addresses, if the next hop's is known."""
    high, low = load64(route, ROUTE.gateway_high), load64(route, ROUTE.gateway_low)
    if high | low == 0:
        high, low = destination(ip)
    neighbours, count = load64(port, PORT.neighbours), load64(port, PORT.neighbour_count)
    neighbour = bisect(neighbours, count, NEIGHBOUR.size, high, low)
    if load64(neighbour, NEIGHBOUR.high) != high or load64(neighbour, NEIGHBOUR.low) != low:
        return False
    if load64(neighbour, NEIGHBOUR.was_used) == 0:
        store64(neighbour, NEIGHBOUR.was_used, 1)
    move_memory(frame, neighbour + NEIGHBOUR.mac, 6)
    move_memory(frame + 6, port + PORT.mac, 6)
    return True


@native
def send_through_kernel(m: int, port: int, ip: int) -> int:
    """The kernel holds the packet while it looks for the neighbour."""
    to = m + LOOP.socket_address
    zero_memory(to, _SOCKET_ADDRESS_SIZE)
    if is_ipv4(ip):
        store16(to, 0, _FAMILY_V4)
        move_memory(to + 4, ip + 16, 4)
    else:
        store16(to, 0, _FAMILY_V6)
        move_memory(to + 8, ip + 24, 16)
    socket, size = load64(port, PORT.raw4 if is_ipv4(ip) else PORT.raw6), datagram_size(ip)
    drive(m, LOOP.flush, port, 0, 0)
    return count_sent(
        port, libc(m, LOOP.sendto, socket, ip, size, DONT_WAIT, to, _SOCKET_ADDRESS_SIZE)
    )
