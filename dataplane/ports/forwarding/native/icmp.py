"""The ICMP errors that a router owes, and the fragments that it may make instead."""

from dataplane.native.arithmetic import larger, smaller
from dataplane.native.intrinsics import (
    load8,
    load64,
    move_memory,
    store8,
    store16,
    store64,
    zero_memory,
)
from dataplane.native.marks import inline, native
from dataplane.ports.forwarding.layout import LOOP, PORT
from dataplane.ports.forwarding.native.context import drive
from dataplane.ports.forwarding.native.wire import (
    FRAGMENT_OFFSET,
    ICMP,
    ICMPV6,
    MORE_FRAGMENTS,
    checksum_of,
    datagram_size,
    header_size,
    is_ipv4,
    read16,
    set_datagram_end,
    set_transport_checksum,
    sum_of,
    transport_of,
    write16,
)

# As Linux by default: 1,000 errors a second, 50 at once.
_NANOSECONDS_EACH, _AT_ONCE = 1_000_000, 50
_LONGEST_LINK_HEADER = 64
_TTL = 64


@native
def may_answer(m: int, frame: int, ip: int, end: int) -> bool:
    """Errors, later fragments and multicast get no answer (RFC 1812, section 4.3.2.7)."""
    protocol, header = transport_of(ip, end)
    if load8(frame, 0) & 1 or ip - frame > _LONGEST_LINK_HEADER or header >= end:
        return False
    if is_ipv4(ip):
        is_error = protocol == ICMP and load8(header, 0) in (3, 4, 5, 11, 12)
        if is_error or read16(ip + 6) & FRAGMENT_OFFSET or not 0 < load8(ip, 12) < 224:
            return False
    elif (protocol == ICMPV6 and load8(header, 0) < 128) or load8(ip, 8) == 0xFF:
        return False
    now = load64(m, LOOP.now)
    paid = larger(load64(m, LOOP.answers_paid_until), now - _AT_ONCE * _NANOSECONDS_EACH)
    if paid + _NANOSECONDS_EACH > now:
        return False
    store64(m, LOOP.answers_paid_until, paid + _NANOSECONDS_EACH)
    return True


@native
def write_error(out: int, frame: int, ip: int, end: int, kind: int, mtu: int, source: int) -> int:
    """Write the frame that answers another. `kind` is a type and a code. Return its size."""
    move_memory(out, frame + 6, 6)
    move_memory(out + 6, frame, 6)
    move_memory(out + 12, frame + 12, ip - frame - 12)
    new_ip = out + ip - frame
    icmp = new_ip + (20 if is_ipv4(ip) else 40)
    quoted = smaller(smaller(end - ip, datagram_size(ip)), 548 if is_ipv4(ip) else 1232)
    new_end = icmp + 8 + quoted
    zero_memory(new_ip, icmp + 8 - new_ip)
    write16(icmp, kind)
    write16(icmp + 6, mtu)
    move_memory(icmp + 8, ip, quoted)
    if is_ipv4(ip):
        store8(new_ip, 0, 0x45)
        write16(new_ip + 8, _TTL << 8 | ICMP)
        move_memory(new_ip + 12, source, 4)
        move_memory(new_ip + 16, ip + 12, 4)
        store16(icmp, 2, checksum_of(sum_of(icmp, new_end)))
    else:
        store8(new_ip, 0, 0x60)
        write16(new_ip + 6, ICMPV6 << 8 | _TTL)
        move_memory(new_ip + 8, source, 16)
        move_memory(new_ip + 24, ip + 8, 16)
        set_transport_checksum(new_ip, ICMPV6, icmp, new_end, icmp + 2)
    set_datagram_end(new_ip, new_end)
    return new_end - out


@inline
def answer_expired(m: int, port: int, frame: int, ip: int, end: int) -> None:
    source = port + (PORT.ipv4 if is_ipv4(ip) else PORT.ipv6)
    if load64(source, 0) and may_answer(m, frame, ip, end):
        kind = 0x0B00 if is_ipv4(ip) else 0x0300
        size = write_error(m + LOOP.scratch, frame, ip, end, kind, 0, source)
        drive(m, LOOP.send, port, m + LOOP.scratch, size)


@native
def answer_too_big(m: int, number: int, frame: int, ip: int, end: int, mtu: int) -> None:
    """The answer seems to come from the destination, and crosses the NF, which translates it."""
    if load64(m, LOOP.answer_size) == 0 and may_answer(m, frame, ip, end):
        kind, source = (0x0304, ip + 16) if is_ipv4(ip) else (0x0200, ip + 24)
        size = write_error(m + LOOP.answer, frame, ip, end, kind, mtu, source)
        store64(m, LOOP.answer_size, size)
        store64(m, LOOP.answer_port, number)


@native
def write_fragment(out: int, frame: int, ip: int, start: int, size: int) -> int:
    """Write the IPv4 fragment with this part of the payload. Return the address of its end."""
    payload, new_ip = ip + header_size(ip), out + ip - frame
    new_payload = new_ip + header_size(ip)
    move_memory(out, frame, payload - frame)
    move_memory(new_payload, payload + start, size)
    if start:
        _blank_uncopied_options(new_ip + 20, new_payload)
    has_more = payload + start + size < ip + datagram_size(ip)
    write16(new_ip + 6, read16(ip + 6) + start // 8 | (MORE_FRAGMENTS if has_more else 0))
    set_datagram_end(new_ip, new_payload + size)
    return new_payload + size


@inline
def _blank_uncopied_options(option: int, end: int) -> None:
    """Only the options whose first bit is set go into later fragments (RFC 791)."""
    while option + 1 < end and load8(option, 0):
        size = 1 if load8(option, 0) == 1 else larger(load8(option, 1), 2)
        if load8(option, 0) < 0x80:
            for place in range(option, smaller(option + size, end)):
                store8(place, 0, 1)
        option += size
