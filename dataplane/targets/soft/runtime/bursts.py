"""The main loop: look ahead over a burst, then process its packets in order."""

from collections.abc import Callable

from dataplane.native.arithmetic import larger, smaller
from dataplane.native.intrinsics import (
    count_ones,
    load64,
    prefetch,
    store16,
    store64,
    trailing_zeros,
    wrapping_subtract,
)
from dataplane.native.marks import cold, inline, native, outline
from dataplane.ports.batch import ADDRESS, DESCRIPTOR_SIZE, TIME, VERDICT
from dataplane.state.arena import (
    BURST,
    BURST_END,
    NEXT_BURST,
    NEXT_EXPIRY,
    NOW,
    ROUNDS,
    ROW,
    SURPRISES,
    TIME_SHIFT,
    VERDICT_COUNTS,
)
from dataplane.state.kernels.journal import commit
from dataplane.targets.engine import LATEST_TIME

MAX_ROUNDS = 4

Step = Callable[..., int]


def burst_loop(
    look_ahead: Step, look_further: Step, resolve: Step, expire: Step, handle: Step, journal: int
) -> tuple[Step, Step]:
    """The functions `process` and `advance` of a program that has these steps."""

    # Each loop is a function of its own, so that it has all the registers.

    @outline
    def first_round(s: int, descriptor: int) -> None:
        row = 0
        while descriptor != load64(s, BURST_END):
            store64(s, ROW, row)
            look_ahead(s, descriptor)
            row += 1
            descriptor += DESCRIPTOR_SIZE

    @outline
    def later_round(s: int, burst: int, rows: int) -> None:
        while rows:
            row = trailing_zeros(rows)
            store64(s, ROW, row)
            look_further(s, burst + DESCRIPTOR_SIZE * row)
            rows &= wrapping_subtract(rows, 1)

    @inline
    def prepare(s: int, burst: int, count: int) -> None:
        first_round(s, burst)
        rows = resolve(s)
        # Later rounds cost time, so they run only while lookups keep coming as a surprise.
        rounds = load64(s, ROUNDS)
        for done in range(rounds):
            later_round(s, burst, rows)
            rows = resolve(s)
            if 4 * count_ones(rows) < count:
                rounds = done
                break
        if 4 * load64(s, SURPRISES) > count and rounds < MAX_ROUNDS:
            rounds += 1
        store64(s, ROUNDS, rounds)
        store64(s, SURPRISES, 0)

    @cold
    def catch_up(s: int, time: int) -> None:
        store64(s, NOW, smaller(time, LATEST_TIME))
        expire(s)

    @inline
    def tick(s: int, time: int) -> None:
        time = larger(time, load64(s, NOW))
        store64(s, NOW, time)
        if time >= load64(s, NEXT_EXPIRY):
            catch_up(s, time)

    @outline
    def execute(s: int, descriptor: int) -> None:
        """The loop's own variables stay in memory, which leaves the registers to the NF."""
        store64(s, ROW, 0)
        while descriptor != load64(s, BURST_END):
            prefetch(load64(descriptor + load64(s, NEXT_BURST), ADDRESS))
            tick(s, load64(descriptor, TIME) + load64(s, TIME_SHIFT))
            verdict = handle(s, descriptor)
            commit(s, journal)
            store16(descriptor, VERDICT, verdict)
            if verdict:
                store64(
                    s, VERDICT_COUNTS + 8 * verdict, load64(s, VERDICT_COUNTS + 8 * verdict) + 1
                )
            store64(s, ROW, load64(s, ROW) + 1)
            descriptor += DESCRIPTOR_SIZE

    @native
    def process(s: int, descriptors: int, count: int, time_shift: int) -> int:
        store64(s, TIME_SHIFT, time_shift)
        for first in range(0, count, BURST):
            burst, size = descriptors + DESCRIPTOR_SIZE * first, smaller(BURST, count - first)
            store64(s, BURST_END, burst + DESCRIPTOR_SIZE * size)
            # The next burst's packets are fetched while this one's are processed.
            store64(s, NEXT_BURST, DESCRIPTOR_SIZE * smaller(BURST, count - first - size))
            prepare(s, burst, size)
            execute(s, burst)
        # Callbacks that run between batches read this row's hints, so it must be one that has some.
        store64(s, ROW, 0)
        return 0

    @native
    def advance(s: int, time: int) -> int:
        tick(s, time)
        return 0

    return process, advance
