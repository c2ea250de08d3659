"""An NF as the planner and the emulator see it: its state, and the steps that packets take."""

from dataclasses import dataclass
from typing import NamedTuple

from dataplane.compiler import ir
from dataplane.compiler.operations import NO_WORK, Work, total_of
from dataplane.language.state.base import State

#: The families of the parser's shortcuts, and all other frames.
FRAMES = ("ipv4", "ipv6", "other")
#: Packets are split between islands, and between NIC and host, in so many parts.
BUCKETS = 100
LINE = 64
#: An entry also has its time, and a count of its uses.
ENTRY_OVERHEAD = 8
#: A list that is indexed at run time becomes a register whose path begins so.
CONSTANTS = "constants at"

# The kinds of step. A packet's first is FRAME, whose item is a place in FRAMES.
FRAME, WORK = 0, 1
# Of a register. ADD and STORE need no answer; UPDATE rewrites what the packet has read.
READ, ADD, FETCH_ADD, STORE, UPDATE = range(2, 7)
# Of a table, which has UPDATE too. REFRESHED is FOUND, and the entry's time is set.
FOUND, REFRESHED, ABSENT = range(7, 10)
# Only the host can do these. CHANGE removes an entry, or sets its idle time.
INSERT, CHANGE = 10, 11
KINDS = CHANGE + 1


class Step(NamedTuple):
    kind: int
    item: int = 0
    work: Work = NO_WORK


class Item(NamedTuple):
    """A table or a register that packets use."""

    name: str
    state: State
    is_table: bool
    size: int
    #: The bytes of one entry, with its keys, or of one element.
    stride: int
    #: A table's keys for each entry, and the words of each.
    sides: int
    key_words: int
    #: Packets add entries to it.
    is_filled: bool
    #: Packets change its values.
    is_written: bool
    #: They only add to it, so that copies can be merged.
    is_counter: bool
    #: The host changes it when entries expire.
    follows_expiry: bool
    #: All the packets that use an entry can be steered to one place.
    can_shard: bool

    @property
    def can_replicate(self) -> bool:
        return self.is_counter or not self.is_written

    @property
    def lines(self) -> int:
        """Of one entry or element."""
        return -(-self.stride // LINE)


@dataclass(frozen=True, eq=False)
class Specialised:
    """A NIC's code for only some paths. The host gets the packets of all others."""

    #: By a path's steps: those that the NIC takes in their places.
    paths: dict[tuple[int, ...], tuple[Step, ...]]
    #: Whether what is the same for a flow's packets is worked out once, as its entry is installed.
    precomputes: bool
    #: For each family of frames that has a path.
    code: dict[str, Work]
    #: By item: the bytes of an entry on the NIC, which has only the fields that these paths need.
    strides: dict[int, int]
    #: The host's operations for each install.
    at_install: int = 0

    def off_path(self, step: Step) -> Step:
        """What a packet of another path is charged: its flow's lookup, and a whole path's work."""
        if step.kind == FRAME:
            own = (path for path in self.paths.values() if path[0].item == step.item)
            works = [total_of(*(each.work for each in path)) for path in own]
            return step._replace(work=max([step.work, *works], key=sum))
        is_kept = step.kind in (FOUND, REFRESHED, ABSENT) and step.item in self.strides
        return step if is_kept else Step(WORK)


class Footprint(NamedTuple):
    #: With its probes.
    program: ir.Program
    items: list[Item]
    #: A probe names its step by its place here.
    steps: list[Step]
    #: For each family of frames, all the code that a NIC would hold.
    code: dict[str, Work]
    has_sharding_key: bool
    #: As `NetworkFunction.reshaped_state`.
    reshaped: tuple[str, ...] = ()
    #: The steps that read the packet's time.
    timed: frozenset[int] = frozenset()

    @property
    def name(self) -> str:
        return self.program.name

    def under(self, code: Specialised | None) -> "Footprint":
        """As a NIC with that code has it."""
        if code is None:
            return self
        items = [*self.items]
        for number, stride in code.strides.items():
            items[number] = items[number]._replace(stride=stride)
        return self._replace(items=items, code=code.code)
