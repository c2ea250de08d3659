"""What a P4 expression or name stands for while it is translated."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from dataplane.p4.syntax.parsing import Node
from dataplane.p4.translation.types import Aggregate, Declared, Type

Value: TypeAlias = Any


@dataclass(frozen=True)
class Scalar:
    """A Python expression without effects. A signed value is held without its sign."""

    type: Type
    code: str
    constant: Any = None


class Selection(NamedTuple):
    """A stack's element at an index that only a packet decides. It is worked on in a copy."""

    stack: str
    position: str
    copy: str


@dataclass(frozen=True)
class Place:
    type: Type
    code: str
    is_writable: bool = True
    #: The header that it is a field of. A struct in a header is only a prefix of fields' names.
    header: Aggregate | None = None
    selections: tuple[Selection, ...] = ()


@dataclass(frozen=True)
class Slice:
    type: Type
    whole: "Place | Slice"
    low: Scalar


@dataclass(frozen=True)
class Listed:
    """`{...}`. Once it has a type, its items are that type's fields, all of them and in order."""

    items: tuple[Value, ...]
    names: tuple[str, ...] = ()
    type: Type | None = None
    has_defaults: bool = False
    is_invalid: bool = False


class Applied(NamedTuple):
    """What a table's `apply` gives."""

    table: "Table"
    hit: str
    choice: str


class Method(NamedTuple):
    receiver: Value
    name: str


class Specialised(NamedTuple):
    callee: Value
    arguments: tuple[Type, ...]


class Scope:
    """It sees those of its parent's names that were declared before it was made."""

    def __init__(self, parent: "Scope | None" = None) -> None:
        self._parent, self._seen = parent, len(parent.own) if parent else 0
        self.own: dict[str, tuple[int, Value]] = {}
        #: The control plane's name for the enclosing instance, and one that no other has.
        self.prefix: str = parent.prefix if parent else ""
        self.path: str = parent.path if parent else ""
        self.program: Scope | None = parent.program if parent else None

    def add(self, name: str, value: Value) -> None:
        self.own[name] = len(self.own), value

    def find(self, name: str) -> Value:
        scope: Scope | None = self
        seen = len(self.own)
        while scope is not None:
            order, value = scope.own.get(name, (seen, None))
            if order < seen:
                return value
            seen, scope = scope._seen, scope._parent
        return None

    def names(self) -> set[str]:
        return {*self.own, *(self._parent.names() if self._parent else ())}


@dataclass(eq=False)
class Routine:
    """An action, a function, or an extern's prototype."""

    node: Node
    scope: Scope
    name: str
    #: Those of its name that take other arguments.
    overloads: list["Routine"] = field(default_factory=list)
    #: For each way that it has been called: the method, whether that may exit, and its result.
    methods: dict[object, tuple[str, bool, Value]] = field(default_factory=dict)


@dataclass(eq=False)
class Instance:
    type: Declared
    arguments: dict[str, Value] = field(default_factory=dict)
    node: Node | None = None
    #: As a scope's `prefix` and `path`. Both are empty until it is given a name.
    name: str = ""
    path: str = ""
    scope: Scope | None = None


@dataclass(eq=False)
class Table:
    node: Node
    scope: Scope
    name: str
    actions: list[Routine] = field(default_factory=list)
    method: str = ""
    may_exit: bool = False


@dataclass
class Argument:
    name: str
    #: in, out or inout; or empty.
    direction: str
    node: Node
    #: What it is read from, and what it is copied out to.
    value: Value = None
    target: Value = None
    type: Type | None = None
    #: The callee works on the target itself.
    is_shared: bool = False
