"""The state of a translation: where it is in the program, and the Python that it has written."""

import builtins
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from lark import Token

from dataplane.compiler.sources import CompileError, Location
from dataplane.language.v1model.names import identifier
from dataplane.language.v1model.phv import ERRORS, Phv
from dataplane.language.v1model.switch import V1Switch
from dataplane.p4.syntax.parsing import Node, Source
from dataplane.p4.syntax.preprocessor import BUILT_IN
from dataplane.p4.translation.types import VOID, Aggregate, Type
from dataplane.p4.translation.values import Place, Routine, Scope, Value

#: Expressions and statements, counted each time that their control or action is used.
MAX_STEPS = 100_000
#: Python has at most 100 levels.
MAX_DEPTH = 90
_IMPORTED = {"p4", "bits", "join128", "wide", "Any", "Program", "Phv", "ACCEPT", "REJECT"}


class Line(NamedTuple):
    depth: int
    text: str
    at: Location


class Names:
    """Each new name is unlike all before it, and unlike those of widths, such as `u8`."""

    def __init__(self, *taken: str) -> None:
        self._taken, self._counts = {*taken}, dict[str, int]()

    def __call__(self, hint: str) -> str:
        stem = identifier(hint[-80:])
        stem += "_" * bool(re.fullmatch(r"u\d+", stem))
        name = stem
        while name in self._taken:
            self._counts[stem] = self._counts.get(stem, 1) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name


@dataclass
class Frame:
    """Of the method that is being written."""

    #: parser, control, action, function or table.
    kind: str
    name: str
    names: Names = field(default_factory=lambda: Names("self", "phv", *_IMPORTED, *dir(builtins)))
    result_type: Type = VOID
    result: Place | None = None
    may_exit: bool = False
    #: Its variables are kept in the PHV, whose bounds the compiler finds sooner in a loop.
    has_loops: bool = False
    #: For each enclosing loop, what `continue` does first.
    loops: list[Callable[[], None]] = field(default_factory=list)


class Context:
    def __init__(self, source: Source) -> None:
        self.source, self.at = source, Location(str(source.path), 1)
        self.scope, self.frame = Scope(), Frame("function", "")
        #: The block of the package that is being translated.
        self.stage = ""
        self.lines: list[Line] = []
        self.depth = self._steps = 0
        self.methods: list[list[Line]] = []
        #: The lines of `__init__`, and the attribute for each thing that they make.
        self.setup: list[Line] = []
        self.objects: dict[object, str] = {}
        self.attribute_names = Names(
            *dir(V1Switch), "config", "multicast_groups", "clone_sessions", "cpu_port"
        )
        self.global_names = Names(*_IMPORTED, *dir(builtins))
        #: The PHV's fields; the module's constants; the widths that it casts to.
        self.variables: dict[str, tuple[Type, Location]] = {}
        self._variable_names = Names(*dir(Phv), "hdr", "meta")
        self.constants: dict[str, int] = {}
        self.widths: set[int] = set()
        self.errors = {name: number for number, name in enumerate(ERRORS)}
        self.declared_errors: set[str] = set()
        #: Tuples and generic structs, by their type arguments.
        self.made_types: dict[object, Aggregate] = {}
        self._claimed: set[tuple[str, str]] = set()
        self.calling: list[Node] = []
        self.called_actions: list[Routine] = []
        #: What the deparser emits, and whether that may depend on a condition by now.
        self.emitted: list[Place] = []
        self.is_conditional = False
        #: The metadata that each field list preserves.
        self.field_lists: dict[int, list[Place]] = {}
        #: How many headers the stack has whose `next` the present parser state extracts.
        self.extracted_stack = 0

    def move_to(self, node: Node | Token) -> None:
        """A mistake is never in the built-in files."""
        self._steps += 1
        if not (at := self.source.place_of(node)).file.startswith(str(BUILT_IN)):
            self.at = at
        if self._steps > MAX_STEPS:
            self.refuse("the program is too large, once its controls and actions are expanded")

    def refuse(self, problem: str, remedy: str = "") -> NoReturn:
        raise CompileError(self.at, problem, remedy)

    def unsupported(self, what: str, remedy: str = "") -> NoReturn:
        self.refuse(f"{what} is not supported", remedy)

    def declare(self, name: str, value: Value) -> None:
        if name in self.scope.own:
            self.refuse(f"`{name}` is declared twice")
        self.scope.add(str(name), value)

    def emit(self, text: str) -> None:
        self.lines.append(Line(self.depth, text, self.at))

    def local(self, hint: str, code: str) -> str:
        self.emit(f"{(name := self.frame.names(hint))} = {code}")
        return name

    def variable(self, hint: str, kind: Type) -> Place:
        name = self._variable_names(hint)
        self.variables[name] = kind, self.at
        return Place(kind, f"phv.{name}")

    def attribute(self, key: object, hint: str, make: Callable[[], str]) -> str:
        """Something that `__init__` makes, the first time that it is asked for."""
        if key not in self.objects:
            at, code = self.at, make()
            self.objects[key] = f"self.{self.attribute_names(hint)}"
            self.setup.append(Line(0, f"{self.objects[key]} = {code}", self.at))
            self.at = at
        return self.objects[key]

    def claim(self, kind: str, name: str) -> None:
        """A name in the control plane."""
        if (kind, name) in self._claimed:
            self.refuse(f"two of the program's {kind}s have the name `{name}`")
        self._claimed.add((kind, name))

    def reject_unless(self, step: str) -> None:
        if self.frame.kind != "parser":
            self.refuse("this can only be done in a parser")
        with self.block(f"if not {step}"):
            self.emit("return REJECT")

    @contextmanager
    def block(self, heading: str) -> Iterator[None]:
        if self.depth == MAX_DEPTH:
            self.refuse(f"conditions nest more than {MAX_DEPTH} deep")
        self.emit(f"{heading}:")
        self.depth, count = self.depth + 1, len(self.lines)
        yield
        if len(self.lines) == count:
            self.emit("pass")
        self.depth -= 1

    @contextmanager
    def aside(self) -> Iterator[list[Line]]:
        """What is written within it is kept for `put`."""
        outer, self.lines, self.depth = (self.lines, self.depth), [], 0
        yield self.lines
        self.lines, self.depth = outer

    def put(self, lines: list[Line]) -> None:
        self.lines += (line._replace(depth=line.depth + self.depth) for line in lines)

    @contextmanager
    def within(self, scope: Scope) -> Iterator[Scope]:
        """A new scope inside that one."""
        outer, self.scope = self.scope, Scope(scope)
        yield self.scope
        self.scope = outer

    @contextmanager
    def method(
        self, frame: Frame, parameters: list[str] | None = None, returns: str = "None"
    ) -> Iterator[None]:
        outer, at, self.frame = self.frame, self.at, frame
        signature = ", ".join(["self", "phv: Phv", *(parameters or ())])
        with self.aside() as lines, self.block(f"def {frame.name}({signature}) -> {returns}"):
            yield
        self.methods.append(lines)
        self.frame, self.at = outer, at
