"""Sending mbufs."""

from errno import ENETDOWN, ENOBUFS
from time import CLOCK_MONOTONIC

from dataplane.language.bits import MILLISECOND
from dataplane.native.arithmetic import add
from dataplane.native.intrinsics import (
    call,
    exchange,
    load16,
    load32,
    load64,
    shift_left,
    shift_right,
    store16,
    store32,
    store64,
    synchronise,
)
from dataplane.native.marks import cold, inline, native
from dataplane.ports.dpdk.layout import (
    BUF_ADDR,
    BUF_LEN,
    DATA_LEN,
    DATA_OFF,
    DPDK,
    EXIT,
    NB_SEGS,
    PKT_LEN,
)
from dataplane.ports.forwarding.layout import BURST, LOOP, PORT
from dataplane.ports.forwarding.native.context import libc, read_clock
from dataplane.ports.forwarding.native.fates import count_sent, settle_queued, spend
from dataplane.ports.forwarding.native.locks import relax

#: For how long a full transmit queue may hold up a backlog, which comes faster than a link goes.
_PATIENCE = 20 * MILLISECOND


@inline
def exit_of(m: int, number: int) -> int:
    return m + DPDK.exits + EXIT.size * number  # type: ignore[no-any-return]


@inline
def frame_of(mbuf: int) -> int:
    return load64(mbuf, BUF_ADDR) + load16(mbuf, DATA_OFF)


@inline
def copy_of(m: int, number: int, frame: int, size: int) -> int:
    """An mbuf, or 0."""
    return call(load64(m, DPDK.copy), load64(exit_of(m, number), EXIT.pool), frame, size, 0, 0, 0)


@inline
def free_spent(m: int) -> None:
    if load64(m, LOOP.spent_count):
        call(load64(m, DPDK.free), m + LOOP.spent, load64(m, LOOP.spent_count), 0, 0, 0, 0)
        store64(m, LOOP.spent_count, 0)


@native
def flush(m: int, port: int) -> int:
    number, mbufs, count, total = load64(port, PORT.number), port + PORT.buffers, 0, 0
    copies, kept_copies = load64(port, PORT.copies), 0
    for place in range(load64(port, PORT.queued)):
        frame = load64(port, PORT.parts + 16 * place)
        size, mbuf = load64(port, PORT.parts + 16 * place + 8), load64(mbufs, 8 * place)
        if mbuf == 0 or frame != frame_of(mbuf) or size != load32(mbuf, PKT_LEN):
            mbuf = _holding(m, number, mbuf, frame, size)
        if mbuf:
            store64(mbufs, 8 * count, mbuf)
            if copies:
                kept_copies |= shift_left(shift_right(copies, place) & 1, count)
            count, total = count + 1, total + size
        else:
            settle_queued(m, copies, place, -ENOBUFS)
    store64(port, PORT.queued, 0)
    store64(port, PORT.copies, 0)
    way = exit_of(m, number)
    sent = _transmit(m, way, mbufs, count)
    if sent < count and load64(m, DPDK.is_catching_up):
        sent += _persist(m, way, mbufs + 8 * sent, count - sent)
    elif sent:
        store64(way, EXIT.is_stuck, 0)
    for place in range(sent, count):
        total -= load32(load64(mbufs, 8 * place), PKT_LEN)
        spend(m, load64(mbufs, 8 * place))
        settle_queued(m, kept_copies, place, _refusal(way))
    # A burst's copies can be many times its packets.
    if load64(m, LOOP.spent_count) > 4 * BURST:
        free_spent(m)
    add(port, PORT.sent, sent)
    add(port, PORT.sent_bytes, total)
    add(m, LOOP.forwarded, sent)
    return 0


@native
def send(m: int, port: int, frame: int, size: int) -> int:
    if load64(port, PORT.queued):
        flush(m, port)
    return count_sent(port, send_copy(m, load64(port, PORT.number), frame, size))


@native
def send_copy(m: int, number: int, frame: int, size: int) -> int:
    held = m + LOOP.clock
    store64(held, 0, copy_of(m, number, frame, size))
    if load64(held, 0) and _transmit(m, exit_of(m, number), held, 1):
        return size
    call(load64(m, DPDK.free), held, 1, 0, 0, 0, 0)
    return _refusal(exit_of(m, number))


@inline
def _refusal(way: int) -> int:
    return -ENOBUFS if load64(way, EXIT.has_link) else -ENETDOWN


@cold
def _holding(m: int, number: int, mbuf: int, frame: int, size: int) -> int:
    """An mbuf with this frame, which has moved or changed in length; or 0."""
    if mbuf and load16(mbuf, NB_SEGS) == 1:
        offset = frame - load64(mbuf, BUF_ADDR)
        if 0 <= offset <= load16(mbuf, BUF_LEN) - size:
            store16(mbuf, DATA_OFF, offset)
            store16(mbuf, DATA_LEN, size)
            store32(mbuf, PKT_LEN, size)
            return mbuf
    spend(m, mbuf)
    return copy_of(m, number, frame, size)


@native
def _transmit(m: int, way: int, mbufs: int, count: int) -> int:
    lock, turns = load64(way, EXIT.lock), 0
    while lock and exchange(lock, 0, 1):
        turns = relax(m, turns)
    device, queue = load64(way, EXIT.device), load64(way, EXIT.queue)
    sent = call(load64(m, DPDK.transmit), device, queue, mbufs, count, 0, 0)
    if lock:
        synchronise()
        store64(lock, 0, 0)
    return sent


@cold
def _persist(m: int, way: int, mbufs: int, count: int) -> int:
    """A port that takes nothing for that long is not waited for again until it does."""
    sent, deadline = 0, read_clock(m, CLOCK_MONOTONIC) + _PATIENCE
    while sent < count and load64(way, EXIT.has_link) and load64(way, EXIT.is_stuck) == 0:
        libc(m, LOOP.sched_yield, 0, 0, 0, 0, 0, 0)
        sent += _transmit(m, way, mbufs + 8 * sent, count - sent)
        if sent < count and read_clock(m, CLOCK_MONOTONIC) > deadline:
            store64(way, EXIT.is_stuck, 1)
    return sent
