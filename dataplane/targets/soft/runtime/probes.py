"""Writing a packet's trace, at offset `at` of the arena, and showing it to its observers."""

from dataplane.compiler.footprint import BUCKETS
from dataplane.native.arithmetic import stir
from dataplane.native.intrinsics import (
    call,
    divide,
    load64,
    shift_right,
    store64,
)
from dataplane.native.marks import inline, outline
from dataplane.ports.descriptors import length_on_arrival
from dataplane.state.arena import Geometry
from dataplane.state.trace import MOST_STEPS, OBSERVERS, STEP_BITS, TRACE


@inline
def begin_trace(s: int, at: int, descriptor: int) -> None:
    store64(s + at, TRACE.wire, length_on_arrival(descriptor))
    note_first(s, at, 0, 0)


@inline
def note_first(s: int, at: int, step: int, value: int) -> int:
    store64(s + at, TRACE.count, 0)
    store64(s + at, TRACE.bucket, -1)
    return note(s, at, step, value)


@outline
def note(s: int, at: int, step: int, value: int) -> int:
    count = load64(s + at, TRACE.count)
    if count < MOST_STEPS:
        store64(s + at, TRACE.steps + 8 * count, value << STEP_BITS | step)
        store64(s + at, TRACE.count, count + 1)
    return value


@inline
def note_entry(s: int, at: int, t: Geometry, step: int, entry: int, steers: int) -> int:
    """Without an entry, it is the next step: the one for an absent key."""
    if entry == 0:
        return note(s, at, step + 1, 0)
    if steers and load64(s + at, TRACE.bucket) < 0:
        digest = 0
        for word in range(t.key_words):
            digest = stir(digest ^ load64(entry, 8 * word))
        store64(s + at, TRACE.bucket, _bucket_of(digest))
    return note(s, at, step, divide(entry - s - t.entries, t.stride))


@outline
def end_trace(s: int, at: int) -> None:
    trace = s + at
    store64(trace, TRACE.packets, load64(trace, TRACE.packets) + 1)
    if load64(trace, TRACE.bucket) < 0:
        store64(trace, TRACE.bucket, _bucket_of(load64(trace, TRACE.packets)))
    for observer in range(trace + TRACE.observers, trace + TRACE.observers + 16 * OBSERVERS, 16):
        if load64(observer, 0):
            call(load64(observer, 0), load64(observer, 8), trace, 0, 0, 0, 0)


@inline
def _bucket_of(digest: int) -> int:
    return shift_right(stir(stir(digest)), 32) * BUCKETS >> 32
