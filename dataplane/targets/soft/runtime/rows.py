"""Going through a burst's rows, and what is done before and after each packet."""

from dataplane.native.arithmetic import add, larger, smaller
from dataplane.native.intrinsics import (
    divide,
    load32,
    load64,
    prefetch,
    store16,
    store64,
    wrapping_subtract,
)
from dataplane.native.marks import cold, generated, inline
from dataplane.ports.batch import ADDRESS, TIME, VERDICT
from dataplane.state.arena import (
    BURST,
    ENTRY,
    NEXT_BURST,
    NEXT_EXPIRY,
    NOW,
    PATH,
    ROW,
    ROW_SIZE,
    ROWS,
    TIME_SHIFT,
    VERDICT_COUNTS,
)
from dataplane.targets.engine import LATEST_TIME

#: How many packets before its own an entry is fetched. At 15 ns each, that must cover a miss to
#: memory and its page walk: 8 was a fifth slower on Sapphire Rapids, and 48 no faster.
LEAD = 28


@generated
def expire(s: int) -> None:
    raise NotImplementedError


@inline
def enter_row(s: int, row: int) -> None:
    store64(s, ROW, row)


@inline
def row_number(s: int) -> int:
    """Of the row that was last entered."""
    return divide(wrapping_subtract(load64(s, ROW), s + ROWS), ROW_SIZE) & BURST - 1


@inline
def path_of(row: int) -> int:
    return load32(row, PATH)


@inline
def fetch(row: int, field: int, count: int) -> None:
    """What a field of some rows points to."""
    while count > 0:
        prefetch(load64(row, field))
        row += ROW_SIZE
        count -= 1


@inline
def fetch_ahead(row: int) -> None:
    prefetch(load64(row + ROW_SIZE * LEAD, ENTRY))


@inline
def arrive(s: int, descriptor: int) -> None:
    prefetch(load64(descriptor + load64(s, NEXT_BURST), ADDRESS))
    tick(s, load64(descriptor, TIME) + load64(s, TIME_SHIFT))


@inline
def depart(s: int, descriptor: int, verdict: int) -> None:
    store16(descriptor, VERDICT, verdict)
    if verdict:
        add(s, VERDICT_COUNTS + 8 * verdict, 1)


@inline
def tick(s: int, time: int) -> None:
    time = larger(time, load64(s, NOW))
    store64(s, NOW, time)
    if time >= load64(s, NEXT_EXPIRY):
        _catch_up(s, time)


@cold
def _catch_up(s: int, time: int) -> None:
    store64(s, NOW, smaller(time, LATEST_TIME))
    expire(s)
