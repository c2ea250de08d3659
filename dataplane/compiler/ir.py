"""The intermediate representation that targets generate code from.

A program is structured code over integers. Expressions have no effects. Every expression carries
the `bounds` that its value is proved to stay within; a machine word holds its low 64 bits, and the
compiler refuses any operation for which those are not enough.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from dataplane.language.packets.common_frames import SHORTCUTS

if TYPE_CHECKING:
    from dataplane.compiler.sources import Location
    from dataplane.language.layout import Leaf
    from dataplane.language.packets.common_frames import Shortcut
    from dataplane.language.state.base import State
    from dataplane.language.state.register import Register
    from dataplane.language.state.table import ExactTable

Table: TypeAlias = "ExactTable[Any, Any]"
Block: TypeAlias = "list[Stmt]"
Rewrite: TypeAlias = "Callable[[Expr], Expr]"

WORD = (1 << 64) - 1
OPPOSITE = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


class Bounds(NamedTuple):
    low: int
    high: int

    def hull(self, other: Bounds | None) -> Bounds:
        if other is None or (self.low <= other.low and other.high <= self.high):
            return self
        return Bounds(min(self.low, other.low), max(self.high, other.high))

    @property
    def signed(self) -> bool:
        """Whether a signed machine word holds every value."""
        return self.low >= -(1 << 63) and self.high < 1 << 63

    @property
    def unsigned(self) -> bool:
        return self.low >= 0 and self.high <= WORD


@dataclass(eq=False)
class Cell:
    """A variable that lasts for one packet, such as a header's offset."""

    name: str
    width: int
    is_widened: bool = False


@dataclass(eq=False)
class Header:
    """A window on the packet: `room` bytes from `start`. Accesses outside it do nothing."""

    name: str
    start: Cell
    room: Cell


class Node:
    #: The attributes that hold an expression or a list of them.
    operands: tuple[str, ...] = ()
    #: Of an access to a header behind a shortcut: whether its bytes are proved to be there.
    is_inside: bool | None = None


class Expr(Node):
    bounds: Bounds | None = None
    #: The bounds of all the operands together: they decide between signed and unsigned code.
    operand_bounds: Bounds | None = None


@dataclass(eq=False)
class Const(Expr):
    value: int


@dataclass(eq=False)
class VerdictCode(Const):
    """To drop, 1 more than the reason's place in `Program.reasons`. To forward, minus the way."""


@dataclass(eq=False)
class Var(Expr):
    hint: str


@dataclass(eq=False)
class Binary(Expr):
    """Python's + - * // % << >> & | ^, `min` or `max`.

    `swap` reverses the low `right` bytes of `left`. `mask` is `left * right` for a `left` of 0 or
    1, and must not become a branch.
    """

    op: str
    left: Expr
    right: Expr
    at: Location
    operands = ("left", "right")


@dataclass(eq=False)
class Compare(Expr):
    op: str
    left: Expr
    right: Expr
    at: Location
    operands = ("left", "right")


@dataclass(eq=False)
class Logical(Expr):
    """`right` is evaluated only if `left` does not decide. Both are 0 or 1."""

    op: Literal["and", "or"]
    left: Expr
    right: Expr
    operands = ("left", "right")


@dataclass(eq=False)
class Select(Expr):
    condition: Expr
    if_true: Expr
    if_false: Expr
    operands = ("condition", "if_true", "if_false")


@dataclass(eq=False)
class Expect(Expr):
    """A condition, and the outcome that it usually has."""

    value: Expr
    usually: bool
    operands = ("value",)


Condition = Compare | Logical | Expect


@dataclass(eq=False)
class BitLength(Expr):
    value: Expr
    at: Location
    operands = ("value",)


@dataclass(eq=False)
class Unsigned(Expr):
    """`value`, which must be proved to fit an unsigned word."""

    value: Expr
    at: Location
    operands = ("value",)


@dataclass(eq=False)
class Probe(Expr):
    """Tells an observer of a step, and gives `value`: an index, or an entry of `state`.

    It is the one expression with an effect, so probes are added after every other pass.
    """

    step: int
    value: Expr
    state: Table | None = None
    is_first: bool = False
    #: Whether the entry's key decides the packet's bucket.
    steers: bool = False
    operands = ("value",)


class Read(Expr):
    """An expression whose value a statement can change."""


@dataclass(eq=False)
class ReadCell(Read):
    cell: Cell


@dataclass(eq=False)
class ReadHeader(Read):
    header: Header
    start: Expr
    size: int
    at: Location
    operands = ("start",)


@dataclass(eq=False)
class SumWords(Read):
    """The sum of the packet's 16-bit words in a span."""

    start: Expr
    count: Expr
    at: Location
    operands = ("start", "count")


@dataclass(eq=False)
class ReadRegister(Read):
    state: Register[Any]
    index: Expr
    leaf: Leaf
    at: Location
    operands = ("index",)


@dataclass(eq=False)
class ReadEntry(Read):
    state: Table
    entry: Expr
    leaf: Leaf
    operands = ("entry",)


@dataclass(eq=False)
class ReadKey(Read):
    state: Table
    side: int
    entry: Expr
    leaf: Leaf
    operands = ("entry",)


@dataclass(eq=False)
class CountEntries(Read):
    state: Table
    #: Instead, the slots that have ever held one.
    counts_slots: bool = False


@dataclass(eq=False)
class ReadClock(Read):
    """The NF's time, whether or not there is a packet."""


@dataclass(eq=False)
class Stmt(Node):
    at: Location


@dataclass(eq=False)
class Assign(Stmt):
    """Every value is computed before any target changes."""

    targets: list[Var]
    values: list[Expr]
    operands = ("values",)


@dataclass(eq=False)
class If(Stmt):
    condition: Expr
    if_true: Block
    if_false: Block
    operands = ("condition",)


@dataclass(eq=False)
class Loop(Stmt):
    counter: Var
    steps: range
    body: Block


@dataclass(eq=False)
class Break(Stmt):
    pass


@dataclass(eq=False)
class Continue(Stmt):
    pass


@dataclass(eq=False)
class Call(Stmt):
    targets: list[Var]
    function: Function
    arguments: list[Expr]
    operands = ("arguments",)


@dataclass(eq=False)
class Return(Stmt):
    values: list[Expr]
    operands = ("values",)


@dataclass(eq=False)
class SetCell(Stmt):
    cell: Cell
    value: Expr
    operands = ("value",)


@dataclass(eq=False)
class WriteHeader(Stmt):
    header: Header
    start: Expr
    size: int
    value: Expr
    operands = ("start", "value")


@dataclass(eq=False)
class Resize(Stmt):
    """Insert `change` zero bytes, or remove some. The target is 1 if there was room."""

    targets: list[Var]
    offset: Expr
    change: Expr
    #: The cells that it changes. A target reads them when the packet leaves.
    length: Cell
    captured_length: Cell
    operands = ("offset", "change")


@dataclass(eq=False)
class Copy(Resize):
    """`Packet._add_copy` or one of the steps after it, with its arguments as the two operands.

    Each may leave the packet with other bytes and another length, so analyses treat it as a resize.
    """

    step: Literal["add", "enter", "next", "close"] = "add"


@dataclass(eq=False)
class WriteRegister(Stmt):
    state: Register[Any]
    index: Expr
    values: list[Expr]
    operands = ("index", "values")


@dataclass(eq=False)
class Lookup(Stmt):
    """The target is a handle on the entry, or 0. `key` has one expression for each leaf."""

    targets: list[Var]
    state: Table
    side: int
    key: list[Expr]
    refresh: bool
    operands = ("key",)


@dataclass(eq=False)
class Insert(Stmt):
    """The target is a handle on a zeroed entry, or 0. `keys` has each side's leaves in turn."""

    targets: list[Var]
    state: Table
    keys: list[Expr]
    operands = ("keys",)


@dataclass(eq=False)
class WriteEntry(Stmt):
    state: Table
    entry: Expr
    leaves: list[Leaf]
    values: list[Expr]
    operands = ("entry", "values")


@dataclass(eq=False)
class SetIdle(Stmt):
    state: Table
    entry: Expr
    milliseconds: int
    operands = ("entry",)


@dataclass(eq=False)
class Remove(Stmt):
    state: Table
    entry: Expr
    #: Whether it counts as an eviction.
    evicts: bool = False
    operands = ("entry",)


@dataclass(eq=False)
class EntryAt(Stmt):
    """The targets are the entry in a slot, or 0 unless one there expires, and its time idle."""

    targets: list[Var]
    state: Table
    slot: Expr
    operands = ("slot",)


@dataclass(eq=False)
class Function:
    """A Python function, specialised for the arguments that are known at compile time."""

    name: str
    at: Location
    parameters: list[Var]
    result_count: int = 0
    body: Block = field(default_factory=list)
    #: The state that it is a method of, if any.
    receiver: State | None = None
    #: If it is `TokenBucket.take`: the rate, the burst, and the cost or 0 for one that varies.
    policing: tuple[int, int, int] | None = None

    @property
    def own_name(self) -> str:
        """Without that of its header, or of the kind of frame for which it was copied."""
        return self.name.rpartition(".")[2]


class Inputs(NamedTuple):
    """The cells that a target sets for each packet. All others start at 0."""

    time: Cell
    length: Cell
    captured_length: Cell
    link_type: Cell
    ingress_port: Cell


@dataclass(eq=False)
class Program:
    name: str
    inputs: Inputs
    #: The standard parser, which returns whether it knows the link type, and shortcuts through it.
    parse: Function
    shortcuts: dict[Function, Shortcut]
    #: All the rest. It returns a verdict's code.
    run: Function
    on_expiry: dict[Table, Function]
    states: dict[str, State]
    tables: list[Table]
    reasons: list[str]
    #: Whether its state outlasts it. Only then are `on_import` and `on_write` compiled.
    is_durable: bool
    on_import: dict[Table, Function]
    on_write: dict[Table, Function]
    #: The codes of the verdicts that `Packet.hold` gives.
    held: set[int]
    chooses_ports: bool
    #: The most copies that it can make of one packet.
    most_copies: int
    #: The lines that ask for copies or recirculation, which the library does afterwards.
    copied_at: set[Location]
    #: Once it has probes: what takes the place of `run` behind each family of shortcuts.
    variants: dict[str, Function] = field(default_factory=dict)
    #: A pass that changes what the program does must renew it.
    digest: str = ""

    @property
    def has_ways(self) -> bool:
        """Whether there is more to a packet's fate than a verdict's code."""
        return self.chooses_ports or self.most_copies > 0

    @property
    def host_shortcuts(self) -> dict[Function, Shortcut]:
        return {parse: kind for parse, kind in self.shortcuts.items() if kind in SHORTCUTS}

    @property
    def callbacks(self) -> list[tuple[Table, Function]]:
        """The functions that are given an entry, and no packet."""
        return [*self.on_expiry.items(), *self.on_import.items(), *self.on_write.items()]

    @property
    def roots(self) -> list[Function]:
        runs = self.run, *self.variants.values()
        return [self.parse, *self.shortcuts, *runs, *(each for _, each in self.callbacks)]
