"""All that a program's generated code depends on, as text. It is much quicker to make."""

from typing import TYPE_CHECKING, Any

from dataplane.compiler import ir
from dataplane.language.layout import layout_of
from dataplane.language.state.base import State
from dataplane.language.state.register import Register
from dataplane.language.state.table import ExactTable
from dataplane.state.arena import Arena

if TYPE_CHECKING:
    from dataplane.compiler.sharding.plan import Sharding

#: Each is written out once, and by its number after that.
_NUMBERED = ir.Node | ir.Function | ir.Cell | ir.Header | State


def fingerprint(program: ir.Program, arena: Arena, sharding: "Sharding | None") -> str:
    words: list[object] = []
    numbers: dict[object, int] = {}

    def visit(value: Any) -> None:
        if isinstance(value, _NUMBERED):
            is_new = value not in numbers
            words.append(numbers.setdefault(value, len(numbers)))
            if is_new:
                words.append(type(value).__name__)
                visit(_placing(value, arena) if isinstance(value, State) else _attributes(value))
        elif type(value) in (list, ir.Inputs):
            words.append("[")
            for item in value:
                visit(item)
            words.append("]")
        else:
            words.append(value)

    visit([program.inputs, program.roots, [*program.on_expiry], program.tables, arena.expiring])
    visit([arena.journal, [*program.on_import]])
    if sharding is not None:
        fields = ([*index, places] for index, places in sharding.fields.items())
        visit([sharding.steer, sharding.owners, *fields])
    return repr(words)


def _attributes(node: object) -> list[Any]:
    """A place in the source matters only in whether it is the library's, which is inlined."""
    return [[name, v.in_library if name == "at" else v] for name, v in vars(node).items()]


def _placing(state: State, arena: Arena) -> object:
    if isinstance(state, Register):
        return arena.registers[state], state.size, state._layout.leaves
    if isinstance(state, ExactTable):
        return arena.tables[state], layout_of(state._key).leaves, layout_of(state._value).leaves
    return None
