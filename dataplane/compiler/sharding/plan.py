"""A program's sharding: who holds each entry and port, and where each packet must go."""

from collections.abc import Sequence
from typing import Any

from dataplane.compiler import ir, walk
from dataplane.compiler.access import reparses
from dataplane.compiler.sharding import keys, ownership, steering
from dataplane.compiler.sharding.ownership import NoShardingKeyError
from dataplane.compiler.sharding.terms import Terms
from dataplane.compiler.sharding.touches import Index, Walk
from dataplane.compiler.sources import Location
from dataplane.language.bits import u8, u64
from dataplane.language.layout import layout_of
from dataplane.language.state.base import State
from dataplane.language.state.register import Register
from dataplane.language.state.table import ExactTable

__all__ = ["NoShardingKeyError", "Sharding"]


class Sharding:
    """Raises `NoShardingKeyError` for a program that has none."""

    def __init__(self, program: ir.Program) -> None:
        self._program = program
        #: The worker that owns each bucket.
        self.owners: Register[int] = Register(u8, steering.BUCKETS)
        try:
            self._derive()
        except RecursionError:
            raise NoShardingKeyError("its keys are computed in too many steps to follow") from None

    def _derive(self) -> None:
        program, terms = self._program, Terms()
        if program.most_copies or any(map(reparses, walk.reachable([program.run]))):
            raise NoShardingKeyError("it copies or recirculates packets")
        changing = ownership.changing_state(program)
        ownership.refuse_shared_state(program, changing)
        ordinary = Walk(terms, changing, ordinary=True).packet(program.run)
        touches = Walk(terms, changing).packet(program.run)
        # Ordinary packets should each need one worker, for speed. The other pairs must.
        pairs, every = list(keys.ordinary_pairs(ordinary)), [*ordinary, *touches]
        for table, function in program.on_expiry.items():
            expired, *others = Walk(terms, changing).expiry(table, function)
            pairs += ((expired, touch) for touch in others)
            every += (expired, *others)
        pairs += ((touch.twin, touch) for touch in every if touch.twin)
        indexes = [touch.index for touch in every]
        held = [table for table in program.tables if table in changing]
        indexes += (Index(table, side) for table in held for side in range(table._sides))
        self.fields = keys.Search(program, terms, ordinary).choose([*dict.fromkeys(indexes)], pairs)
        self.steer = steering.steering_function(
            terms, touches, self.fields, self.owners, program.run.at
        )

    def is_held(self, state: State) -> bool:
        """Whether workers each have a part of it, rather than a copy."""
        return Index(state) in self.fields

    def total_of(self, state: State, side: int, key: Sequence[ir.Expr], at: Location) -> ir.Expr:
        chosen = [key[place] for place in self.fields[Index(state, side)]]
        return steering.total_of(chosen, at)

    def bucket_of(self, table: ir.Table, side: int, key: Any) -> int:
        leaves = layout_of(table._key).split(key)
        total = sum(leaves[place] for place in self.fields[Index(table, side)])
        return u64(total) % steering.BUCKETS

    def describe(self) -> dict[str, str]:
        """How each piece of held state is split."""
        return {
            ownership.name_of(self._program, state) + ", in reverse" * side: _split(state, places)
            for (state, side), places in self.fields.items()
        }


def _split(state: State, places: tuple[int, ...]) -> str:
    if not isinstance(state, ExactTable):
        return "each worker has its own ports"
    names = (layout_of(state._key).leaves[place].name for place in places)
    whole = dict.fromkeys(
        name.removesuffix("high").removesuffix("low").strip(".") for name in names
    )
    return f"by {' + '.join(whole) or 'the key'}" if whole else "all on the first worker"
