"""Choosing the entry that gives way when a table, or a pool's group, is full.

Closed entries go first, then unconfirmed ones, and then the largest holder's. A sample of the slots
stands for them all, so nothing is counted or kept in order while there is room.
"""

from typing import Any

from dataplane.language.bits import SECOND, u12, u16, u32, u48, u64
from dataplane.language.records import Record

CLOSED, UNCONFIRMED, CONFIRMED = range(3)

#: The entries in a first sample. A confirmed one gives way only after a second, 8 times as large.
_SAMPLE, MOST_SLOTS = 16, 2048
#: Fewer of a sample may be there by chance.
_FEW = 6
#: A holder with a quarter of the entries is missed by so many draws 3 times in 100.
_CANDIDATES = 12
#: An entry that has not been answered by then seldom is.
_STALE = 3 * SECOND
#: In 65,536ths.
_GOLDEN_RATIO = 40503


class Sample(Record):
    """`count` of the `used` slots: one from each `step`, in 65,536ths of a slot, after `start`."""

    count: u12
    used: u32
    start: u32
    step: u48
    #: In a pool, only the entries with a port of this group count.
    group: u32


class Survey(Record):
    """A sample's entries and its unconfirmed ones, and how many of each are the newcomer's."""

    found: u12
    own: u12
    weak: u12
    own_weak: u12
    has_closed: bool
    #: Another holder has at least so many more of the unconfirmed ones than all the rest.
    lead: u12
    leader: u64


def victim_for(table: Any, newcomer: int, seed: int, members: int, uses: Any, group: int) -> Any:
    """The entry that gives way to this holder, or None. About `members` are candidates."""
    used = table._slots_used()
    spacing = max(used // max(members, 1), 1)
    for attempt in range(2):
        count = min(used, (_SAMPLE << 3 * attempt) * spacing, MOST_SLOTS)
        sample = Sample(count, used, u32(seed) * used >> 32, (used << 16) // max(count, 1), group)
        seen = _survey(table, uses, sample, newcomer)
        if seen.has_closed:
            return _oldest(table, uses, sample, CLOSED, None, 0)
        is_largest = seen.own > 1 and 2 * seen.own > seen.found
        is_own = 2 * seen.own_weak > seen.weak
        # Whoever fills it gets no more room, and cannot end the few handshakes that are under way.
        least_idle = _STALE if is_own or (is_largest and seen.weak < _FEW) else 0
        has_leader = seen.lead > 1 and 4 * seen.lead > seen.weak
        holder = newcomer if is_own else seen.leader if has_leader else None
        victim = _oldest(table, uses, sample, UNCONFIRMED, holder, least_idle)
        if victim is not None or (is_own and seen.own_weak >= _FEW):
            return victim
        if is_largest and (is_own or seen.weak == 0):
            return None
        if attempt:
            leader, most = _largest_holder(table, uses, sample, seen.found)
            if most >= seen.own + (2 if count == used else _FEW + seen.own // 2):
                return _oldest(table, uses, sample, CONFIRMED, leader, 0)
    return None


def _survey(table: Any, uses: Any, sample: Sample, newcomer: int) -> Survey:
    """The leader is found by Boyer and Moore's vote."""
    found = own = weak = own_weak = lead = _zero(sample)
    has_closed, leader = False, 0
    # In so short a loop, the processor waits for all their cache lines at once.
    for number in range(MOST_SLOTS):
        if number >= sample.count:
            break
        table._entry_at(_slot(sample, number))
    for number in range(MOST_SLOTS):
        if number >= sample.count:
            break
        entry, _, owner = _draw(table, uses, sample, number)
        if entry is None:
            continue
        found, own = u12(found + 1), u12(own + (owner == newcomer))
        has_closed |= _standing(table, entry) == CLOSED
        if _standing(table, entry) == UNCONFIRMED:
            weak, own_weak = u12(weak + 1), u12(own_weak + (owner == newcomer))
            leader = leader if lead else owner
            lead = u12(lead + 1 if owner == leader else lead - 1)
    return Survey(found, own, weak, own_weak, has_closed, lead, leader)


def _oldest(
    table: Any, uses: Any, sample: Sample, standing: int, holder: int | None, least_idle: int
) -> Any:
    victim = None
    for number in range(MOST_SLOTS):
        if number >= sample.count:
            break
        entry, idle, owner = _draw(table, uses, sample, number)
        if entry is None or idle < least_idle or _standing(table, entry) != standing:
            continue
        if holder is None or owner == holder:
            victim, least_idle = entry, idle
    return victim


def _largest_holder(table: Any, uses: Any, sample: Sample, found: int) -> tuple[int, int]:
    """Of the holders of a few of the `found` entries, and how many of them it has."""
    leader, most, candidate = 0, _zero(sample), 0
    for turn in range(_CANDIDATES + 1):
        count = met = _zero(sample)
        counted = candidate
        for number in range(MOST_SLOTS):
            if number >= sample.count:
                break
            entry, _, owner = _draw(table, uses, sample, number)
            if entry is not None:
                candidate = owner if met == turn * found // _CANDIDATES else candidate
                count, met = u12(count + (owner == counted)), u12(met + 1)
        if count > most:
            leader, most = counted, count
        if 2 * most > found:
            break
    return leader, most


def _draw(table: Any, uses: Any, sample: Sample, number: int) -> tuple[Any, int, int]:
    """An entry of the sample, its idle time, and its holder."""
    entry, idle = table._entry_at(_slot(sample, number))
    if entry is None or (uses is not None and not uses(entry, sample.group)):
        return None, 0, 0
    return entry, idle, table._holder_of(table.key(entry), entry)


def _slot(sample: Sample, number: int) -> int:
    within = u16((sample.start + number) * _GOLDEN_RATIO) * sample.step >> 16
    slot = sample.start + (number * sample.step + within >> 16)
    return u32(slot - sample.used * (slot >= sample.used))


def _zero(sample: Sample) -> int:
    """With the range of any count, which spares the compiler following each turn of a loop."""
    return u12(sample.count - sample.count)


def _standing(table: Any, entry: Any) -> int:
    if table._has_standing and entry.closed:
        return CLOSED
    return UNCONFIRMED if table._has_standing and not entry.confirmed else CONFIRMED
