"""Recording one packet's trace."""

from dataplane.compiler.footprint import ABSENT, BUCKETS, CHANGE, INSERT, LINE, UPDATE, WORK
from dataplane.native.arithmetic import add, smaller, stir
from dataplane.native.intrinsics import load64, shift_right, store64
from dataplane.native.marks import inline, native
from dataplane.state.trace import STEP_BITS, STEP_MASK, TRACE
from dataplane.targets.soft.profiling.structs import (
    BUCKETS_INTERVAL,
    INTERVAL,
    IS_INSERT,
    IS_UPDATE,
    LINE_SHIFT,
    LOG_SIZE,
    LONGEST_FRAME,
    MOST_PACKETS,
    PACKET_SHIFT,
    PATH,
    PATH_STEPS,
    PATHS,
    RECORD,
    SAMPLE,
    SAMPLES,
    WATCHED,
)

_TRIES = 16


@native
def record(r: int, trace: int) -> int:
    packet, bucket = load64(r, RECORD.packets), load64(trace, TRACE.bucket)
    if packet == MOST_PACKETS:
        return 0
    digest, is_for_host = 1, 0
    for place in range(load64(trace, TRACE.count)):
        word = load64(trace, TRACE.steps + 8 * place)
        digest = stir(digest ^ word & STEP_MASK)
        step = load64(r, RECORD.steps) + 16 * (word & STEP_MASK)
        kind, item = load64(step, 0), load64(r, RECORD.items) + WATCHED.size * load64(step, 8)
        if kind in (INSERT, CHANGE):
            is_for_host = 1
        if kind == INSERT:
            add(item, WATCHED.inserts, 1)
            _log(item, word >> STEP_BITS << LINE_SHIFT | IS_INSERT)
        elif kind > WORK and kind != ABSENT and not is_for_host:
            line = (word >> STEP_BITS) * load64(item, WATCHED.stride) // LINE
            _touch(item, packet + 1, line, bucket)
            if kind == UPDATE:
                _log(item, packet + 1 << PACKET_SHIFT | line << LINE_SHIFT | IS_UPDATE | bucket)
    _count_path(r, trace, digest | 1)
    add(r, RECORD.buckets + 8 * (packet // BUCKETS_INTERVAL * BUCKETS + bucket), 1)
    add(r, RECORD.sizes + 8 * smaller(load64(trace, TRACE.wire), LONGEST_FRAME), 1)
    add(r, RECORD.for_host + 8 * (packet // INTERVAL), is_for_host)
    store64(r, RECORD.packets, packet + 1)
    return 0


@inline
def _touch(item: int, packet: int, line: int, bucket: int) -> None:
    if load64(item, WATCHED.last_packet) != packet or load64(item, WATCHED.last_line) != line:
        store64(item, WATCHED.last_packet, packet)
        store64(item, WATCHED.last_line, line)
        add(item, WATCHED.touches, 1)
        _log(item, packet << PACKET_SHIFT | line << LINE_SHIFT | bucket)


@inline
def _log(item: int, access: int) -> None:
    if load64(item, WATCHED.log) and load64(item, WATCHED.logged) < LOG_SIZE:
        store64(load64(item, WATCHED.log), 8 * load64(item, WATCHED.logged), access)
        add(item, WATCHED.logged, 1)


@inline
def _count_path(r: int, trace: int, digest: int) -> None:
    length, used = load64(trace, TRACE.count), load64(r, RECORD.steps_used)
    for attempt in range(_TRIES):
        path = r + RECORD.paths + PATH.size * (shift_right(digest, 40) + attempt & PATHS - 1)
        if load64(path, PATH.digest) == 0 and used + length <= PATH_STEPS:
            store64(path, PATH.digest, digest)
            store64(path, PATH.first, used)
            store64(path, PATH.length, length)
            _copy_steps(trace, load64(r, RECORD.path_steps) + 8 * used)
            store64(r, RECORD.steps_used, used + length)
        if load64(path, PATH.digest) == digest:
            add(path, PATH.packets, 1)
            return
    _sample(r, trace)


@inline
def _sample(r: int, trace: int) -> None:
    """Reservoir sampling, so that late packets count as much as early ones."""
    seen = load64(r, RECORD.without_room)
    store64(r, RECORD.without_room, seen + 1)
    place = seen if seen < SAMPLES else shift_right(stir(seen), 32) % (seen + 1)
    if place < SAMPLES:
        sample = r + RECORD.samples + SAMPLE.size * place
        store64(sample, SAMPLE.length, load64(trace, TRACE.count))
        _copy_steps(trace, sample + SAMPLE.steps)


@inline
def _copy_steps(trace: int, to: int) -> None:
    for place in range(load64(trace, TRACE.count)):
        store64(to, 8 * place, load64(trace, TRACE.steps + 8 * place) & STEP_MASK)
