"""From mbufs to a burst, and the frames that are the kernel's."""

from dataplane.language.bits import SECOND
from dataplane.native.arithmetic import add, larger
from dataplane.native.intrinsics import call, load16, load32, load64, prefetch, store64
from dataplane.native.marks import cold, inline, native
from dataplane.ports.dpdk.layout import DPDK, EXIT, LONGEST_FRAME, NB_SEGS, PKT_LEN
from dataplane.ports.dpdk.native.sending import exit_of, frame_of, send_copy
from dataplane.ports.forwarding.layout import BURST, LOOP, PORT, TOO_BIG, TOO_MANY_FOR_KERNEL
from dataplane.ports.forwarding.native.bursts import describe, is_passing_through, may_be_routed
from dataplane.ports.forwarding.native.context import libc, port_at
from dataplane.ports.forwarding.native.fates import refuse, spend
from dataplane.ports.forwarding.native.wire import mac_at

#: A write to a TAP takes microseconds, so a worker makes 100,000 a second, and 1,000 at once.
_NANOSECONDS_EACH, _AT_ONCE = SECOND // 100_000, 1000
#: Between two looks for what the kernel has sent.
_TAP_INTERVAL = SECOND // 5000


@inline
def admit_mbufs(m: int, number: int, count: int) -> None:
    """The burst is empty."""
    port, row, total, is_routed = port_at(m, number), 0, 0, load64(m, LOOP.is_routed)
    for place in range(count):
        prefetch(frame_of(load64(m, DPDK.mbufs + 8 * place)))
    for place in range(count):
        mbuf = load64(m, DPDK.mbufs + 8 * place)
        frame, size = frame_of(mbuf), load32(mbuf, PKT_LEN)
        total += size
        if load16(mbuf, NB_SEGS) != 1:
            frame = linearised(m, mbuf)
        if frame and (is_routed == 0 or _is_for_the_nf(m, number, frame, size)):
            describe(m, row, number, frame, size, mbuf)
            row += 1
        else:
            spend(m, mbuf)
    store64(m, LOOP.count, row)
    add(port, PORT.received, count)
    add(port, PORT.received_bytes, total)


@cold
def linearised(m: int, mbuf: int) -> int:
    """A copy of a frame that is in several mbufs, or 0 if it is refused."""
    frame = load64(m, LOOP.pieces) + load64(m, LOOP.pieces_used)
    if load32(mbuf, PKT_LEN) > LONGEST_FRAME:
        refuse(m, TOO_BIG, frame_of(mbuf), 14)
        return 0
    add(m, LOOP.pieces_used, load32(mbuf, PKT_LEN))
    call(load64(m, DPDK.linearise), mbuf, frame, 0, 0, 0, 0)
    return frame


@inline
def _is_for_the_nf(m: int, number: int, frame: int, size: int) -> bool:
    is_to_us = mac_at(frame) == mac_at(port_at(m, number) + PORT.mac)
    if is_to_us and is_passing_through(m, frame, size):
        return may_be_routed(m, number, frame, size)
    _give_to_kernel(m, number, frame, size)
    return False


@cold
def _give_to_kernel(m: int, number: int, frame: int, size: int) -> None:
    now = load64(m, LOOP.now)
    paid = larger(load64(m, DPDK.taps_paid_until), now - _AT_ONCE * _NANOSECONDS_EACH)
    if paid + _NANOSECONDS_EACH > now:
        refuse(m, TOO_MANY_FOR_KERNEL, frame, size)
        return
    store64(m, DPDK.taps_paid_until, paid + _NANOSECONDS_EACH)
    libc(m, LOOP.write, load64(exit_of(m, number), EXIT.tap), frame, size, 0, 0, 0)
    add(port_at(m, number), PORT.left_to_kernel, 1)


@native
def send_for_kernel(m: int) -> None:
    if load64(m, LOOP.now) < load64(m, DPDK.taps_due):
        return
    store64(m, DPDK.taps_due, load64(m, LOOP.now) + _TAP_INTERVAL)
    for number in range(load64(m, LOOP.port_count)):
        tap, frame = load64(exit_of(m, number), EXIT.tap), m + LOOP.scratch
        for _ in range(BURST // 2):
            size = libc(m, LOOP.read, tap, frame, LONGEST_FRAME, 0, 0, 0)
            if size <= 0:
                break
            send_copy(m, number, frame, size)
