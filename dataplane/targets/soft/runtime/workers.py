"""Running a batch on several workers, whose arenas lie one after another."""

from dataplane.compiler.sharding.steering import BUCKETS, MAX_WORKERS
from dataplane.native.arithmetic import larger, smaller
from dataplane.native.intrinsics import (
    count_ones,
    divide,
    load8,
    load16,
    load32,
    load64,
    one_if,
    prefetch,
    remainder,
    store8,
    store16,
    store32,
    store64,
    trailing_zeros,
)
from dataplane.native.marks import generated, inline, native
from dataplane.ports.batch import ADDRESS, CAPTURED, DESCRIPTOR_SIZE, TIME, VERDICT, WAY
from dataplane.ports.forwarding.layout import IN_TURN
from dataplane.state.arena import (
    ARENA_STRIDE,
    BURST,
    FIRST_ARENA,
    NOW,
    QUEUE,
    QUEUE_LENGTH,
    QUEUE_ROWS,
    WORKERS,
)
from dataplane.state.kernels.journal import commit

_WORKER_BITS = (1 << MAX_WORKERS) - 1


@inline
def arena_of(s: int, worker: int) -> int:
    return load64(s, FIRST_ARENA) + worker * load64(s, ARENA_STRIDE)


@inline
def arena_for(s: int, owners: int, total: int) -> int:
    """The arena that holds a key whose sharding fields add up to `total`."""
    return arena_of(s, load8(s, owners + remainder(total, BUCKETS)))


@inline
def arena_with(s: int, entry: int) -> int:
    return arena_of(s, divide(entry - load64(s, FIRST_ARENA), load64(s, ARENA_STRIDE)))


@inline
def commit_all(s: int) -> None:
    """A change is journalled by the worker that holds the state, whoever made it."""
    for worker in range(load64(s, WORKERS)):
        commit(arena_of(s, worker), 1)


@inline
def _enqueue(place: int, descriptor: int, time: int) -> None:
    for word in range(0, DESCRIPTOR_SIZE, 8):
        store64(place, word, load64(descriptor, word))
    store64(place, TIME, time)


@inline
def _report(place: int, descriptor: int) -> None:
    """Only what changed is written, since other workers' descriptors share the cache line."""
    if load16(place, WAY) != load16(descriptor, WAY):
        store16(descriptor, WAY, load16(place, WAY))
    if load16(place, VERDICT) != load16(descriptor, VERDICT):
        store16(descriptor, VERDICT, load16(place, VERDICT))
    if load64(place, ADDRESS) != load64(descriptor, ADDRESS):
        store64(descriptor, ADDRESS, load64(place, ADDRESS))
        # The captured length, and the length on the wire beside it.
        store64(descriptor, CAPTURED, load64(place, CAPTURED))


@generated
def needs(s: int, descriptor: int, row: int) -> int:
    raise NotImplementedError


@generated
def process_on(s: int, descriptors: int, count: int, shift: int) -> int:
    raise NotImplementedError


@generated
def advance_on(s: int, time: int) -> int:
    raise NotImplementedError


@native
def steer(s: int, descriptors: int, count: int, choices: int, usual: int) -> int:
    """Give each packet a byte: its worker, and `IN_TURN` if it needs others' state too.

    One that needs no state goes to the `usual` worker, or to each in turn if that is negative.
    """
    for row in range(count):
        prefetch(load64(descriptors + DESCRIPTOR_SIZE * smaller(row + BURST, count - 1), ADDRESS))
        needed = needs(s, descriptors + DESCRIPTOR_SIZE * row, 0)
        if needed & _WORKER_BITS:
            worker = trailing_zeros(needed)
        elif usual >= 0:
            worker = usual
        else:
            worker = remainder(divide(row, BURST), load64(s, WORKERS))
        store8(choices, row, worker | IN_TURN * one_if(count_ones(needed) > 1))
    return 0


@native
def share(s: int, descriptors: int, count: int, choices: int, shift: int, worker: int) -> int:
    """Process one worker's packets. Its clock follows the others' packets too."""
    queue, latest, row = s + QUEUE, load64(s, NOW) - shift, 0
    while row < count:
        queued = 0
        while row < count and queued < QUEUE_LENGTH:
            descriptor = descriptors + DESCRIPTOR_SIZE * row
            latest = larger(latest, load64(descriptor, TIME))
            _enqueue(queue + DESCRIPTOR_SIZE * queued, descriptor, latest)
            store32(s, QUEUE_ROWS + 4 * queued, row)
            queued += one_if(load8(choices, row) == worker)
            row += 1
        process_on(s, queue, queued, shift)
        for place in range(queued):
            descriptor = descriptors + DESCRIPTOR_SIZE * load32(s, QUEUE_ROWS + 4 * place)
            _report(queue + DESCRIPTOR_SIZE * place, descriptor)
    return advance_on(s, latest + shift)


@native
def in_turn(s: int, descriptors: int, count: int, choices: int, shift: int) -> int:
    """Process packets one by one, while no other thread runs."""
    for row in range(count):
        descriptor = descriptors + DESCRIPTOR_SIZE * row
        for worker in range(load64(s, WORKERS)):
            advance_on(arena_of(s, worker), load64(descriptor, TIME) + shift)
        process_on(arena_of(s, load8(choices, row) & ~IN_TURN), descriptor, 1, shift)
        commit_all(s)
    return 0
