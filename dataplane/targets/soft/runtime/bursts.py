"""The main loop: look ahead over a burst, then process its packets in order."""

from dataplane.native.arithmetic import smaller
from dataplane.native.intrinsics import (
    count_ones,
    load64,
    store32,
    store64,
    trailing_zeros,
    wrapping_subtract,
)
from dataplane.native.marks import generated, inline, native, outline
from dataplane.ports.batch import DESCRIPTOR_SIZE, TIME
from dataplane.state.arena import (
    ARRIVALS,
    BUCKET,
    BURST,
    BURST_END,
    ENTRY,
    INSERTING_ROWS,
    NEXT_BURST,
    PATH,
    ROUNDS,
    ROW,
    ROW_SIZE,
    ROWS,
    SURPRISES,
    TIME_SHIFT,
)
from dataplane.state.kernels.journal import commit
from dataplane.targets.soft.runtime.rows import LEAD, enter_row, fetch, tick

MAX_ROUNDS = 4


# The steps that each NF's module defines.


@generated
def is_deployed() -> int:
    raise NotImplementedError


@generated
def looks_ahead() -> int:
    raise NotImplementedError


@generated
def look_ahead(s: int, descriptor: int, row: int, bit: int) -> int:
    raise NotImplementedError


@generated
def look_further(s: int, descriptor: int, row: int) -> int:
    raise NotImplementedError


@generated
def resolve_all(s: int, field: int) -> int:
    raise NotImplementedError


@generated
def execute(s: int, descriptor: int, row: int) -> None:
    raise NotImplementedError


@native
def process(s: int, descriptors: int, count: int, time_shift: int) -> int:
    store64(s, TIME_SHIFT, time_shift)
    while count > 0:
        size = smaller(BURST, count)
        if is_deployed():
            # A packet loop reads the clock once for a burst, and only it has a log of arrivals.
            size = size if load64(s, ARRIVALS) else _simultaneous(descriptors, size)
            tick(s, load64(descriptors, TIME) + time_shift)
        count -= size
        store64(s, BURST_END, descriptors + DESCRIPTOR_SIZE * size)
        # The next burst's packets are fetched while this one's are processed.
        store64(s, NEXT_BURST, DESCRIPTOR_SIZE * smaller(BURST, count))
        if looks_ahead():
            _prepare(s, descriptors, size)
        execute(s, descriptors, s + ROWS)
        descriptors += DESCRIPTOR_SIZE * size
    return 0


@native
def advance(s: int, time: int) -> int:
    commit(s, is_deployed())
    tick(s, time)
    return 0


@inline
def _simultaneous(descriptors: int, most: int) -> int:
    """How many packets have the first one's time."""
    count = 1
    while count < most and load64(descriptors + DESCRIPTOR_SIZE * count, TIME) == load64(
        descriptors, TIME
    ):
        count += 1
    return count


@inline
def _prepare(s: int, burst: int, count: int) -> None:
    _first_round(s, burst)
    # No fast path goes on past the last packet.
    store32(s + ROWS + ROW_SIZE * count, PATH, 0)
    rows = resolve_all(s, ENTRY)
    store64(s, INSERTING_ROWS, 0)
    # Later rounds cost time, so they run only while lookups keep coming as a surprise.
    rounds, done = load64(s, ROUNDS), 0
    fetch(s + ROWS, ENTRY, count if rounds else LEAD)
    while done < rounds:
        before = load64(s, INSERTING_ROWS)
        _later_round(s, burst, rows)
        # The first entry stays in its place, for the fast path.
        rows = resolve_all(s, BUCKET)
        fetch(s + ROWS, BUCKET, count if rows else 0)
        if 4 * count_ones(rows | load64(s, INSERTING_ROWS) ^ before) < count:
            rounds = done
        done += 1
    if 4 * load64(s, SURPRISES) > count and rounds < MAX_ROUNDS:
        rounds += 1
    store64(s, ROUNDS, rounds)
    store64(s, SURPRISES, 0)


# Each loop is a function of its own, so that it has all the registers.


@outline
def _first_round(s: int, descriptor: int) -> None:
    row, bit = s + ROWS, 1
    while descriptor != load64(s, BURST_END):
        look_ahead(s, descriptor, row, bit)
        row, bit, descriptor = row + ROW_SIZE, bit << 1, descriptor + DESCRIPTOR_SIZE


@outline
def _later_round(s: int, burst: int, rows: int) -> None:
    while rows:
        number = trailing_zeros(rows)
        enter_row(s, s + ROWS + ROW_SIZE * number)
        look_further(s, burst + DESCRIPTOR_SIZE * number, load64(s, ROW))
        rows &= wrapping_subtract(rows, 1)
