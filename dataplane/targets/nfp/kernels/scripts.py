"""From a packet's trace to what a thread must do for it, up to where the host takes over."""

from dataplane.compiler import footprint
from dataplane.compiler.footprint import LINE
from dataplane.native.arithmetic import add
from dataplane.native.intrinsics import load8, load32, load64, store32, store64
from dataplane.native.marks import inline, native
from dataplane.state.arena import COUNT
from dataplane.state.trace import MOST_STEPS, STEP_BITS, STEP_MASK, TRACE
from dataplane.targets.nfp.kernels.memories import scatter
from dataplane.targets.nfp.kernels.tables import log, store_at
from dataplane.targets.nfp.structs import (
    CARD,
    COUNTS,
    FETCH,
    HAND_OVER,
    ITEM,
    LINE_SHIFT,
    LOCK,
    MEMORY,
    MOST_OPERATIONS,
    PATH,
    POST,
    READ,
    SEND,
    STEP,
    STORE,
    STORE_SHIFT,
    THREAD,
    UNLOCK,
)

_FRAME, _WORK, _READ, _FETCH_ADD = (
    footprint.FRAME,
    footprint.WORK,
    footprint.READ,
    footprint.FETCH_ADD,
)
_UPDATE, _FOUND, _REFRESHED = footprint.UPDATE, footprint.FOUND, footprint.REFRESHED
_ABSENT, _INSERT = footprint.ABSENT, footprint.INSERT
#: No step needs more operations: an entry has at most some hundred lines.
_ROOM = MOST_OPERATIONS - 512


@native
def write_script(c: int, trace: int) -> tuple[int, int]:
    """Return the host's time for the packet, or 0 if the card completes it; and if it is new."""
    count, is_attempted = (
        load64(trace, TRACE.count),
        load64(trace, TRACE.bucket) < load64(c, CARD.nic_buckets),
    )
    is_on_nic, on_host, is_newcomer, last = is_attempted, load64(c, CARD.host_packet), 0, 0
    own, others, updates_an_entry = _own_steps(c, trace), load64(c, CARD.off_path), False
    store64(c, CARD.length, 0)
    store64(c, CARD.pending, load64(c, CARD.firmware))
    for place in range(count):
        word = load64(trace, TRACE.steps + 8 * place)
        step, operand = load64(c, CARD.steps) + STEP.size * (word & STEP_MASK), word >> STEP_BITS
        kind = load64(step, STEP.kind)
        if kind == _FRAME:
            is_on_nic = is_on_nic and load64(c, CARD.has_code + 8 * load64(step, STEP.item)) != 0
        on_card = others + STEP.size * (word & STEP_MASK) if others else step
        on_card = own + STEP.size * place if own else on_card
        if kind <= _WORK:
            on_host += load64(step, STEP.host_ticks)
            add(c, CARD.pending, load64(on_card, STEP.ticks) if is_on_nic else 0)
            continue
        item = load64(c, CARD.items) + ITEM.size * load64(step, STEP.item)
        # Updates that follow each other take one lock.
        is_sequel = kind == _UPDATE and last == item + operand
        last = item + operand if kind == _UPDATE else 0
        if not is_sequel:
            on_host += load64(step, STEP.host_ticks)
        if kind == _UPDATE and load64(item, ITEM.header):
            updates_an_entry = True
        if kind == _INSERT:
            is_newcomer = 1
            add(c + CARD.counts, COUNTS.inserts, 1)
        if load64(on_card, STEP.kind) == _WORK:
            continue
        if kind >= _INSERT or load64(item, ITEM.stores) == 0 or load64(c, CARD.length) > _ROOM:
            is_on_nic = False
        if kind in (_FOUND, _REFRESHED) and is_attempted:
            is_on_nic = _look_up(c, item, operand, kind, is_on_nic)
        elif is_on_nic and kind == _ABSENT:
            is_on_nic = _look_in_vain(c, item)
        elif is_on_nic and is_sequel:
            _extend_update(c)
        elif is_on_nic:
            _use(c, item, operand, kind)
    is_on_nic = is_on_nic and count < MOST_STEPS
    if others and not own:
        is_on_nic = False
        if is_attempted and updates_an_entry and not is_newcomer:
            on_host += load64(c, CARD.reinstall)
    _append(c, SEND if is_on_nic else HAND_OVER)
    return 0 if is_on_nic else on_host, is_newcomer


@inline
def _own_steps(c: int, trace: int) -> int:
    """Those of the card's specialised code for this packet's path, or 0."""
    count = load64(trace, TRACE.count)
    for number in range(load64(c, CARD.path_count)):
        path, place = load64(c, CARD.paths) + PATH.size * number, 0
        if load64(path, PATH.length) == count:
            numbers = load64(path, PATH.numbers)
            while place < count and (
                load64(trace, TRACE.steps + 8 * place) & STEP_MASK == load64(numbers, 8 * place)
            ):
                place += 1
            if place == count:
                return load64(path, PATH.steps)
    return 0


@inline
def _look_up(c: int, item: int, slot: int, kind: int, is_on_nic: bool) -> bool:
    """Each store that lacks the entry notes that for its policy."""
    first = load64(item, ITEM.first_store)
    add(c + CARD.counts, COUNTS.finds, 1 if is_on_nic else 0)
    for number in range(first, first + load64(item, ITEM.stores)):
        store = store_at(c, number)
        if is_on_nic:
            _operate(c, READ, number, scatter(slot, load64(store, STORE.index_lines)))
        if load8(load64(store, STORE.holds), slot) == 0:
            log(c, store, slot)
            continue
        uses = load64(store, STORE.uses)
        store32(uses, 4 * slot, load32(uses, 4 * slot) + 1)
        if is_on_nic:
            add(c + CARD.counts, COUNTS.first_hits, 1 if number == first else 0)
            for line in range(load64(item, ITEM.lines)):
                _operate(c, READ, number, _line_of(item, store, slot) + line)
            if kind == _REFRESHED:
                _operate(c, POST, number, _line_of(item, store, slot))
        return is_on_nic
    return False


@inline
def _look_in_vain(c: int, item: int) -> bool:
    """The card knows that there is no such entry only if it has the whole table."""
    first, store = load64(item, ITEM.first_store), 0
    add(c, CARD.random, 1)
    for number in range(first, first + load64(item, ITEM.stores)):
        store = store_at(c, number)
        _operate(c, READ, number, scatter(load64(c, CARD.random), load64(store, STORE.index_lines)))
    has_all = load64(store, STORE.held) == load64(load64(item, ITEM.header), COUNT)
    return has_all and load64(store, STORE.is_whole) != 0


@inline
def _use(c: int, item: int, operand: int, kind: int) -> None:
    number = load64(item, ITEM.first_store)
    line = operand * load64(item, ITEM.stride) // LINE
    if load64(item, ITEM.header):
        if (
            load64(item, ITEM.stores) > 1
            and load8(load64(store_at(c, number), STORE.holds), operand) == 0
        ):
            number += 1
        line = _line_of(item, store_at(c, number), operand)
    if kind == _UPDATE:
        # The new value is computed under the lock, from what the grant brings.
        computing = (
            load64(c, CARD.pending)
            if load64(c, CARD.length)
            else load64(c, CARD.pending) - load64(c, CARD.firmware)
        )
        add(c, CARD.pending, -computing)
        _operate(c, LOCK, number, line)
        add(c, CARD.pending, computing)
        _operate(c, UNLOCK, number, line)
    else:
        _operate(c, READ if kind == _READ else FETCH if kind == _FETCH_ADD else POST, number, line)


@inline
def _extend_update(c: int) -> None:
    add(
        load64(c + CARD.packet, THREAD.script),
        16 * load64(c, CARD.length) - 16,
        load64(c, CARD.pending),
    )
    store64(c, CARD.pending, 0)


@inline
def _line_of(item: int, store: int, slot: int) -> int:
    return load64(store, STORE.index_lines) + slot * load64(item, ITEM.lines)


@native
def _operate(c: int, kind: int, number: int, line: int) -> None:
    store = store_at(c, number)
    memory = load64(store, STORE.memory)
    if load64(memory, MEMORY.is_local):
        add(c, CARD.pending, load64(memory, MEMORY.latency))
        return
    add(c, CARD.pending, load64(c, CARD.post if kind in (POST, UNLOCK) else CARD.access))
    _append(
        c, (load64(store, STORE.first_line) + line) << LINE_SHIFT | number << STORE_SHIFT | kind
    )


@inline
def _append(c: int, operation: int) -> None:
    place = load64(c + CARD.packet, THREAD.script) + 16 * load64(c, CARD.length)
    store64(place, 0, load64(c, CARD.pending))
    store64(place, 8, operation)
    store64(c, CARD.pending, 0)
    add(c, CARD.length, 1)
