"""Copying the packets that a filter matches as they go into the NF, for a trace."""

from dataplane.native.arithmetic import add, smaller
from dataplane.native.intrinsics import (
    call,
    load8,
    load16,
    load32,
    load64,
    move_memory,
    store64,
    synchronise,
)
from dataplane.native.marks import inline, native
from dataplane.ports.batch import ADDRESS, CAPTURED, DESCRIPTOR_SIZE, VERDICT
from dataplane.ports.forwarding.layout import BURST
from dataplane.ports.forwarding.native.wire import (
    FRAGMENT_OFFSET,
    TCP,
    UDP,
    find_ip,
    is_ipv4,
    read16,
    transport_of,
)
from dataplane.ports.forwarding.tap_layout import (
    COPY,
    COPY_SIZE,
    DONE,
    HEAD_SIZE,
    SLOTS,
    TAP,
    WAITING,
    WAITS,
)

_SCTP = 132


@native
def run_tapped(tap: int, process: int, arena: int, descriptors: int, count: int) -> int:
    """In place of the NF's own `process`. A burst has at most `BURST` packets."""
    if load64(tap, TAP.only_dropped):
        _run_and_copy_drops(tap, process, arena, descriptors, count)
        return 0
    first = 0
    for row in range(count):
        descriptor = descriptors + DESCRIPTOR_SIZE * row
        if _has_room(tap) and matches(tap, descriptor):
            call(process, arena, descriptors + DESCRIPTOR_SIZE * first, row - first, 0, 0, 0)
            copy = _copy(tap, descriptor, load64(descriptor, ADDRESS), COPY_SIZE)
            _wait_for_trace(tap, copy)
            call(process, arena, descriptor, 1, 0, 0, 0)
            _finish(tap, copy, descriptor)
            first = row + 1
    call(process, arena, descriptors + DESCRIPTOR_SIZE * first, count - first, 0, 0, 0)
    return 0


@native
def matches(tap: int, descriptor: int) -> int:
    frame, size = load64(descriptor, ADDRESS), load32(descriptor, CAPTURED)
    host_size, port = load64(tap, TAP.host_size), load64(tap, TAP.port)
    if host_size == 0 and port < 0 and load64(tap, TAP.protocol) < 0:
        return 1
    ip = find_ip(frame, size)
    if ip == 0 or (host_size and host_size != (4 if is_ipv4(ip) else 16)):
        return 0
    source = ip + (12 if is_ipv4(ip) else 8)
    if not (_is_host(tap, source, host_size) or _is_host(tap, source + host_size, host_size)):
        return 0
    protocol, header = transport_of(ip, frame + size)
    if load64(tap, TAP.protocol) >= 0 and protocol != load64(tap, TAP.protocol):
        return 0
    if port < 0:
        return 1
    is_later_fragment = is_ipv4(ip) and read16(ip + 6) & FRAGMENT_OFFSET != 0
    if protocol not in (TCP, UDP, _SCTP) or is_later_fragment or header + 4 > frame + size:
        return 0
    return 1 if read16(header) == port or read16(header + 2) == port else 0


@inline
def _is_host(tap: int, address: int, size: int) -> bool:
    difference = 0
    for place in range(size):
        masked = load8(address, place) & load8(tap, TAP.mask + place)
        difference |= masked ^ load8(tap, TAP.host + place)
    return difference == 0


@inline
def _run_and_copy_drops(tap: int, process: int, arena: int, descriptors: int, count: int) -> None:
    """The NF may rewrite a packet before it drops it, so the headers are set aside first."""
    matching = 0
    for row in range(smaller(count, BURST)):
        descriptor = descriptors + DESCRIPTOR_SIZE * row
        if matches(tap, descriptor):
            matching |= 1 << row
            size = smaller(load32(descriptor, CAPTURED), HEAD_SIZE)
            move_memory(tap + TAP.heads + HEAD_SIZE * row, load64(descriptor, ADDRESS), size)
    call(process, arena, descriptors, count, 0, 0, 0)
    for row in range(smaller(count, BURST)):
        descriptor = descriptors + DESCRIPTOR_SIZE * row
        if matching >> row & 1 and load16(descriptor, VERDICT) and _has_room(tap):
            copy = _copy(tap, descriptor, tap + TAP.heads + HEAD_SIZE * row, HEAD_SIZE)
            _finish(tap, copy, descriptor)


@inline
def _has_room(tap: int) -> bool:
    return load64(tap, TAP.copied) < load64(tap, TAP.most)


@inline
def _copy(tap: int, descriptor: int, frame: int, most: int) -> int:
    copy: int = tap + TAP.copies + COPY.size * (load64(tap, TAP.copied) % SLOTS)
    size = smaller(load32(descriptor, CAPTURED), most)
    move_memory(copy + COPY.descriptor, descriptor, DESCRIPTOR_SIZE)
    move_memory(copy + COPY.frame, frame, size)
    store64(copy, COPY.length, size)
    add(tap, TAP.copied, 1)
    return copy


@inline
def _wait_for_trace(tap: int, copy: int) -> None:
    """So that Python sees the state that this packet will meet, if packets can spare the time."""
    if load64(tap, TAP.patience) > 0:
        _announce(tap, copy, WAITING)
    while load64(tap, TAP.patience) > 0 and load64(copy, COPY.is_traced) == 0:
        call(load64(tap, TAP.usleep), WAITS, 0, 0, 0, 0, 0)
        add(tap, TAP.patience, -1)


@inline
def _finish(tap: int, copy: int, descriptor: int) -> None:
    store64(copy, COPY.verdict, load16(descriptor, VERDICT))
    _announce(tap, copy, DONE)


@inline
def _announce(tap: int, copy: int, stage: int) -> None:
    synchronise()
    store64(copy, COPY.stage, stage)
    call(load64(tap, TAP.eventfd_write), load64(tap, TAP.wake), 1, 0, 0, 0, 0)
