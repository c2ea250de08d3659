"""Compiling a hook. This runs its author's code, so it happens in a runner."""

import json
import secrets
from typing import Any

import numpy as np

from controlplane.api import control_pb2 as pb
from controlplane.tables.hooks import BuiltHook, RegisterPart, TablePart
from controlplane.tables.schema import Schema, fields_of
from dataplane import Counter, Hook, LateenError, Register
from dataplane.compiler.access import changed_state
from dataplane.hooks.compiling import compile_hook
from dataplane.language.port_map import PortMap
from dataplane.loading import catalog, configuration
from dataplane.state.slots import value_columns


def build(spec: pb.HookSpec) -> BuiltHook:
    kind = catalog.find(spec.function.name, catalog.HOOKS)
    if not issubclass(kind, Hook):
        raise LateenError(f"{kind.__name__} is an NF. A hook is a subclass of `Hook`.")
    hook: Any = catalog.instantiate(
        kind, configuration.check(kind, json.loads(spec.settings_json)), PortMap()
    )
    compiled = compile_hook(hook, spec.at, secrets.randbits(62))  # type: ignore[arg-type]
    program, changed = compiled.program, changed_state([compiled.program.run])
    counters = {
        state._counts: path for path, state in program.states.items() if type(state) is Counter
    }
    parts: dict[str, TablePart | RegisterPart] = {}
    for path, state in program.states.items():
        if isinstance(state, Register) and state in changed and state in compiled.offsets:
            parts[counters.get(state, path)] = _register_part(state, compiled.offsets[state])
    for path, table in (
        (p, t) for t in program.tables for p, s in program.states.items() if s is t
    ):
        number = program.tables.index(table)
        fields = fields_of("key", table._key, "exact") + fields_of("value", table._value)
        parts[path] = TablePart(
            Schema(fields, compiled.image.tables[number].format.actions), number
        )
    return BuiltHook(compiled.image, parts)


def _register_part(register: Register[Any], offset: int) -> RegisterPart:
    layout = register._layout
    row: Any = {
        "names": [column.name for column in value_columns(layout)],
        "formats": [f"=u{leaf.size}" for leaf in layout.leaves],
        "offsets": [leaf.offset for leaf in layout.leaves],
        "itemsize": layout.stride,
    }
    return RegisterPart(
        Schema(fields_of("value", layout.kind)), np.dtype(row), offset, register.size
    )
