"""The state of a compilation, and of the function being compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NoReturn

from dataplane.compiler import ir
from dataplane.compiler.frontend.values import Value, rebuild
from dataplane.compiler.observations import Observations
from dataplane.compiler.sources import CompileError, Location
from dataplane.language.packets.header import Header
from dataplane.language.packets.parts import Cell, Part
from dataplane.language.state.base import State
from dataplane.language.state.register import Register
from dataplane.language.verdicts import MAX_REASONS, NO_PORT, UNICAST, Verdict

MAX_STEPS = 400_000

Names = dict[str, Value]


@dataclass
class Compilation:
    states: dict[str, State]
    allow_debugging: bool
    #: Each specialised function, and the shape of what it returns.
    functions: dict[object, tuple[ir.Function, Value]] = field(default_factory=dict)
    in_progress: list[object] = field(default_factory=list)
    constants: dict[object, Register[Any]] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)
    held: set[int] = field(default_factory=set)
    #: For `may_use`.
    features: set[int] = field(default_factory=set)
    copied_at: set[Location] = field(default_factory=set)
    steps: int = 0
    observed: Observations = field(init=False)
    _cells: dict[tuple[Part, Cell], ir.Cell] = field(default_factory=dict)
    _headers: dict[Header, ir.Header] = field(default_factory=dict)

    def cell(self, part: Part, cell: Cell) -> ir.Cell:
        if (part, cell) not in self._cells:
            name = f"{part._name}.{cell.name.lstrip('_')}"
            self._cells[part, cell] = ir.Cell(name.lstrip("."), cell.kind.width, cell.is_widened)
        return self._cells[part, cell]

    def header(self, header: Header) -> ir.Header:
        if header not in self._headers:
            start, room = (self.cell(header, vars(Header)[name]) for name in ("start", "_room"))
            self._headers[header] = ir.Header(header._name, start, room)
        return self._headers[header]


@dataclass
class Exit:
    """A way out of a block, where assignments can still be added once all ways are known."""

    block: ir.Block
    names: Names
    value: Value = None
    at: Location | None = None
    jump: type[ir.Break | ir.Continue] | None = None


@dataclass
class Scope:
    compilation: Compilation
    function: FunctionType
    #: The local variables, or None where control cannot reach.
    names: Names | None
    block: ir.Block
    #: The place to record in the IR, and the innermost place in the user's own code.
    at: Location
    blame: Location
    #: Code that is expanded in its caller keeps the caller's place, if it is the library's.
    pinned_location: bool = False
    returns: list[Exit] = field(default_factory=list)
    #: For each enclosing loop, its breaks and continues. None stands for an unrolled loop.
    loops: list[list[Exit] | None] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.file = self.function.__code__.co_filename
        self.trusted = Location(self.file, 0).in_library

    @property
    def locals(self) -> Names:
        assert self.names is not None
        return self.names

    def refuse(self, problem: str, remedy: str = "") -> NoReturn:
        raise CompileError(self.blame, problem, remedy)

    def move_to(self, node: Any) -> None:
        self.compilation.steps += 1
        if not self.pinned_location:
            self.at = Location.of(node, self.file)
            if not self.trusted:
                self.blame = self.at
        if self.compilation.steps > MAX_STEPS:
            self.refuse("this NF is too large", "Loop over a `range`, or keep data in a table.")

    def emit(self, statement: ir.Stmt) -> None:
        self.block.append(statement)

    @contextmanager
    def writing_to(self, block: ir.Block) -> Iterator[None]:
        outer, self.block = self.block, block
        try:
            yield
        finally:
            self.block = outer

    def pin(self, value: Value, hint: str = "value") -> Value:
        """Compute a value now, so that later statements cannot change it."""

        def to_variable(expression: ir.Expr) -> ir.Expr:
            if isinstance(expression, ir.Var | ir.Const):
                return expression
            variable = ir.Var(hint)
            self.emit(ir.Assign(self.at, [variable], [expression]))
            return variable

        return rebuild(value, to_variable)

    def fold(self, function: Callable[..., Any], *arguments: Any, **named: Any) -> Value:
        """Run Python now, on values that are known now."""
        searched = getattr(function, "__name__", "") in ("__contains__", "index", "count")
        if function is not isinstance:
            used = arguments, named, function.__self__ if searched else None  # type: ignore[attr-defined]
            self.compilation.observed.note_use(used)
        return self.attempt(function, *arguments, **named)

    def attempt(self, function: Callable[..., Any], *arguments: Any, **named: Any) -> Value:
        """As `fold`, for what moves its arguments about without looking into them."""
        try:
            return function(*arguments, **named)
        except CompileError:
            raise
        except Exception as error:
            self.refuse(str(error) or type(error).__name__)

    def verdict_code(self, verdict: Verdict) -> ir.VerdictCode:
        reasons = self.compilation.reasons
        if verdict.reason is None:
            self.note_way(verdict._way)
            return ir.VerdictCode(-verdict._way)
        if verdict.reason not in reasons:
            if len(reasons) == MAX_REASONS:
                self.refuse(f"an NF has at most {MAX_REASONS} reasons to drop")
            reasons.append(verdict.reason)
        return ir.VerdictCode(reasons.index(verdict.reason) + 1)

    def note_way(self, way: int) -> None:
        if way:
            self.compilation.features.add(way if way > NO_PORT else UNICAST)

    def check_owned(self, state: State) -> None:
        if not any(state is known for known in self.compilation.states.values()):
            self.refuse(
                "this state does not belong to the NF",
                "Make it in `__init__`, and keep it in an attribute of `self`.",
            )
