"""Live settings for an NF that has no `reconfigure`: its `__init__` runs on a copy."""

from typing import Any

import numpy as np

from controlplane.tables.rules import RuleView
from controlplane.tables.store import Store
from dataplane import NetworkFunction, NoRoomError, PortPool, Register, Settings
from dataplane.compiler import ir
from dataplane.compiler.access import changed_state
from dataplane.compiler.footprint import CONSTANTS
from dataplane.compiler.pipeline import compile_nf
from dataplane.loading import catalog
from dataplane.state.transaction import Transaction


class _Programs(dict[str, bytes]):
    """So that checking a copy seldom runs the compiler's frontend."""

    read, write = dict.get, dict.__setitem__


class Rebuilder:
    """Only what differs between the last copy and the next is written, so other writes stay."""

    def __init__(self, stage: NetworkFunction, config: Settings, prefix: str) -> None:
        self._stage, self._prefix, self._programs = stage, prefix, _Programs()
        self._last = self._copy_with(config)

    def reconfigure(self, config: Settings, store: Store, transaction: Transaction) -> None:
        last, new = self._last, self._copy_with(config)
        if _shape(new) != _shape(last):
            raise NoRoomError("`process` reads a live setting, or one decides a table's size")
        running, skipped = store.state.program.states, [f"{CONSTANTS} "]
        for path, state in new.states.items():
            before, view = last.states[path], store.views.get(self._prefix + path)
            if path.startswith(tuple(skipped)):
                continue
            if isinstance(view, RuleView):
                transaction.writes.append(view.rebased(state))
                skipped.append(f"{path}.")
            elif isinstance(state, Register):
                _copy_values(before, state, running[self._prefix + path])
            elif state in new.tables:
                _copy_entries(before, state, running[self._prefix + path])
        self._last = new

    def _copy_with(self, config: Settings) -> ir.Program:
        nf = catalog.instantiate(type(self._stage), config, self._stage._port_map)
        return compile_nf(nf, durable=True, store=self._programs)


def _shape(program: ir.Program) -> object:
    """All that the code depends on, and the state that only a new version can start from."""
    fixed = changed_state(program.roots)
    fixed |= {each._offered for each in program.states.values() if isinstance(each, PortPool)}
    states = [
        (
            path,
            getattr(state, "size", None),
            getattr(state, "_idle", None),
            isinstance(state, Register)
            and (state in fixed or path.startswith(CONSTANTS))
            and state._written
            and bytes(state._memory),
        )
        for path, state in program.states.items()
    ]
    return program.digest, program.reasons, states


def _copy_values(before: Any, after: Register[Any], running: Any) -> None:
    if not (before._written or after._written):
        return
    stride = after._layout.stride
    old, new = (np.frombuffer(each._memory, f"V{stride}") for each in (before, after))
    edges = np.flatnonzero(np.diff(old != new, prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2).tolist():
        running._write_bytes(start * stride, new[start:stop].tobytes())


def _copy_entries(before: Any, after: Any, running: Any) -> None:
    old, new = ({entry[0][0]: entry for entry in each._contents} for each in (before, after))
    for key in old.keys() - new.keys():
        running._contents.delete(key)
    for key, entry in new.items():
        if old.get(key) != entry:
            running._contents.put(*entry)
