"""How near an NF's tables and pools are to running out."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from dataplane import Metric, PortPool
from dataplane.compiler import ir
from dataplane.language.state.base import State
from dataplane.language.state.entries import FOREVER
from dataplane.language.state.table import ExactTable
from dataplane.ports.loop import Emit
from dataplane.targets.engine import Engine

#: An event comes at the first share, and can come again once it has fallen below the second.
_NEARLY_FULL, _CLEAR = 0.9, 0.8


def own_tables(states: Mapping[str, State]) -> dict[str, ir.Table]:
    """Those whose entries expire, but for the library's, which are meant to be full."""
    return {
        name: state
        for name, state in states.items()
        if isinstance(state, ExactTable) and state._idle != FOREVER
        if name.rpartition(".")[0] not in states
    }


class Fullness:
    def __init__(self, engine: Engine, emit: Emit) -> None:
        self._engine, self._emit = engine, emit
        self._tables = own_tables(engine.program.states)
        self._reported: set[str] = set()

    def review(self) -> None:
        for name, share in self._shares().items():
            if share >= _NEARLY_FULL and name not in self._reported:
                self._reported.add(name)
                what = "a group of " * (name in self._pools)
                self._emit("nearly_full", f"{what}`{name}` is {share:.0%} full", True)
            elif share < _CLEAR and name in self._reported:
                self._reported.remove(name)
                self._emit("room_again", f"`{name}` has room again", False)

    def metrics(self) -> Iterator[Metric]:
        for name, share in self._shares().items():
            if name in self._pools:
                text = "The share of ports in use, in a pool's fullest group."
                yield Metric("pool_fill_ratio", text, share, {"pool": name})
            else:
                text = "The share of a table that is in use."
                yield Metric("table_fill_ratio", text, share, {"table": name})
        for name, table in self._tables.items():
            text = "Entries that gave way to new ones."
            yield Metric("table_evictions_total", text, table._contents.evictions, {"table": name})

    @cached_property
    def _pools(self) -> dict[str, PortPool]:
        states = self._engine.program.states.items()
        return {name: state for name, state in states if isinstance(state, PortPool)}

    def _shares(self) -> dict[str, float]:
        """Of the fullest worker, if each has a part."""
        shares = {
            name: max(map(len, getattr(table._contents, "parts", [table]))) / table.size
            for name, table in self._tables.items()
        }
        workers = range(self._engine.workers)
        for name, pool in self._pools.items():
            shares[name] = max(self._share_of(pool, worker) for worker in workers)
        return shares

    def _share_of(self, pool: PortPool, worker: int) -> float:
        import numpy as np

        taken, totals = (
            np.frombuffer(self._engine.view_of(register, worker), np.uint32).reshape(-1, 2)
            for register in (pool._taken_counts, pool._totals)
        )
        return int((taken[:, 0] + taken[:, 1]).max()) / max(int(totals.sum()), 1)
