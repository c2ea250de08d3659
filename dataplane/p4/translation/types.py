"""P4's types."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dataplane.p4.syntax.parsing import Node

if TYPE_CHECKING:
    from dataplane.p4.translation.values import Scope

MAX_WIDTH = 2048
MAX_STACK = 256


class Type:
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Simple(Type):
    name: str


#: `INT` is the type of a literal without a width.
INT, BOOL, STRING, VOID, ERROR, MATCH_KIND, DONT_CARE = map(
    Simple, ("int", "bool", "string", "void", "error", "match_kind", "_")
)


@dataclass(frozen=True)
class Bits(Type):
    width: int
    is_signed: bool = False

    def __str__(self) -> str:
        return f"{'int' if self.is_signed else 'bit'}<{self.width}>"

    @property
    def ones(self) -> int:
        return (1 << self.width) - 1


@dataclass(frozen=True)
class Varbit(Type):
    width: int

    def __str__(self) -> str:
        return f"varbit<{self.width}>"


@dataclass(eq=False)
class Enum(Type):
    name: str
    underlying: Bits | None
    members: dict[str, int] = field(default_factory=dict)


@dataclass(eq=False)
class NewType(Type):
    name: str
    underlying: Type


@dataclass(eq=False)
class Aggregate(Type):
    #: header, header_union, struct or tuple.
    kind: str
    name: str
    fields: dict[str, Type]
    #: Each field's name in Python.
    attributes: dict[str, str]
    node: Node | None = None
    scope: "Scope | None" = None
    #: Of a header: the attributes that are assigned to.
    writes: set[str] = field(default_factory=set)

    def field_nodes(self) -> dict[str, Node]:
        return {str(each.children[1]): each for each in self.node.children[3:]} if self.node else {}


@dataclass(frozen=True)
class Stack(Type):
    element: Aggregate
    size: int

    def __str__(self) -> str:
        return f"{self.element}[{self.size}]"


@dataclass(frozen=True)
class ListOf(Type):
    element: Type

    def __str__(self) -> str:
        return f"list<{self.element}>"


@dataclass(eq=False)
class Declared(Type):
    """An extern, parser, control or package; or a struct that still needs its type arguments."""

    kind: str
    name: str
    node: Node
    scope: "Scope"
    parameters: list[str]
    arguments: tuple[Type, ...] = ()


def is_composite(kind: Type) -> bool:
    return isinstance(kind, Aggregate | Stack)


def is_header(kind: Type) -> bool:
    return isinstance(kind, Aggregate) and kind.kind == "header"


def bits_of(kind: Type) -> Bits | None:
    """How a value is held, if it is one integer. Like p4c, enums and errors take 32 bits."""
    if isinstance(kind, Enum | NewType):
        return bits_of(kind.underlying or Bits(32))
    return kind if isinstance(kind, Bits) else {BOOL: Bits(1), ERROR: Bits(32)}.get(kind)  # type: ignore[call-overload]


def width_of(kind: Type, *, with_varbits: bool = False) -> int:
    """In a packet."""
    if isinstance(kind, Stack):
        return kind.size * width_of(kind.element, with_varbits=with_varbits)
    if isinstance(kind, Aggregate):
        widths = [width_of(each, with_varbits=with_varbits) for each in kind.fields.values()]
        return max(widths, default=0) if kind.kind == "header_union" else sum(widths)
    if isinstance(kind, Varbit):
        return kind.width * with_varbits
    return (bits_of(kind) or Bits(0)).width


def is_wide(kind: Type) -> bool:
    """Whether its values are tuples of words."""
    return (bits_of(kind) or Bits(0)).width > 64


def flat_fields(kind: Type, path: str = "") -> dict[str, Type]:
    """Those of the structs within it too, by their paths."""
    if not isinstance(kind, Aggregate):
        return {path[1:]: kind}
    inner = (flat_fields(own, f"{path}.{name}") for name, own in kind.fields.items())
    return {name: own for fields in inner for name, own in fields.items()}


def takes_literals(kind: Type | None) -> bool:
    """Whether a number without a width needs no cast to it."""
    return (
        takes_literals(kind.underlying)
        if isinstance(kind, Enum | NewType)
        else isinstance(kind, Bits)
    )
