"""The statements that a resolver has, beyond the IR's own."""

from dataclasses import dataclass
from typing import Any

from dataplane.compiler import ir
from dataplane.language.layout import Leaf


@dataclass(eq=False)
class Refuse(ir.Stmt):
    reason: str


@dataclass(eq=False)
class Count(ir.Stmt):
    """The rule's counter is added to a leaf: so much for each packet, and perhaps its bytes."""

    state: Any
    #: An entry, or a register's index.
    place: ir.Expr
    leaf: Leaf
    for_each: ir.Expr
    adds_bytes: bool
    operands = ("place", "for_each")


@dataclass(eq=False)
class Police(ir.Stmt):
    """A meter takes the place of an entry's token bucket."""

    entry: ir.Expr
    per_second: int
    burst: int
    in_bytes: bool
    operands = ("entry",)


@dataclass(eq=False)
class Keep(ir.Stmt):
    """It does nothing, but the driver reads these afterwards."""

    values: list[ir.Expr]
    operands = ("values",)
