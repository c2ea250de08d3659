"""All that a program's generated code depends on, as text. It is much quicker to make."""

from typing import TYPE_CHECKING

from dataplane.compiler import ir
from dataplane.compiler.digest import digest_of
from dataplane.language.layout import layout_of
from dataplane.language.state.base import State
from dataplane.language.state.register import Register
from dataplane.language.state.table import ExactTable
from dataplane.state.arena import Arena

if TYPE_CHECKING:
    from dataplane.compiler.sharding.plan import Sharding


def fingerprint(program: ir.Program, arena: Arena, sharding: "Sharding | None") -> str:
    parts = [program.digest, arena.journal, *(_placing(s, arena) for s in program.states.values())]
    if sharding is not None:
        fields = ([*index, places] for index, places in sharding.fields.items())
        states = program.states | {"(owners)": sharding.owners}
        parts.append(digest_of([sharding.steer, sharding.owners, *fields], states))
    return repr(parts)


def _placing(state: State, arena: Arena) -> object:
    if isinstance(state, Register):
        return arena.registers[state], state.size, state._layout.leaves
    if isinstance(state, ExactTable):
        return arena.tables[state], layout_of(state._key).leaves, layout_of(state._value).leaves
    return None
