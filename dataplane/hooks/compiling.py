"""From a hook to all that is needed to load it, as plain data. The loader runs none of its code."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dataplane.bpf import toolchain
from dataplane.bpf.maps import LARGEST_BLOCK
from dataplane.bpf.programs import Kind
from dataplane.compiler import ir
from dataplane.compiler.access import sites
from dataplane.compiler.pipeline import compile_nf
from dataplane.compiler.sources import CompileError
from dataplane.errors import LateenError
from dataplane.hooks import codegen, layout
from dataplane.hooks.layout import Site
from dataplane.hooks.loading import HookImage, TableImage
from dataplane.language.hooks import Hook
from dataplane.language.layout import layout_of, round_up
from dataplane.language.state.base import Context, find_state
from dataplane.language.state.register import Register
from dataplane.language.state.table import ExactTable
from dataplane.state.arena import Arena
from dataplane.state.contents import key_words
from dataplane.state.fingerprint import fingerprint
from dataplane.state.slots import SlotFormat

_OWN = ("reason", "is_sampled", "is_outgoing")
_KINDS = {"tc": [Kind.TC], "xdp": [Kind.XDP, Kind.TC], "deployment": [Kind.XDP, Kind.TC]}
_ONLY_WATCHES = "a hook only watches, so it cannot change the packet"
_REFUSED: dict[type[ir.Node], str] = {
    ir.WriteHeader: _ONLY_WATCHES,
    ir.Resize: _ONLY_WATCHES,
    ir.Copy: _ONLY_WATCHES,
    ir.SumWords: _ONLY_WATCHES,
    ir.SetIdle: "a hook's entries all have their table's idle time",
    ir.ReadClock: "a hook cannot emit records",
    ir.CountEntries: "a hook cannot count a table's entries",
}


@dataclass
class CompiledHook:
    program: ir.Program
    image: HookImage
    #: Where each register lies in the image's memory.
    offsets: dict[Register[Any], int]


def compile_hook(hook: Hook, site: Site, seed: int) -> CompiledHook:
    if type(hook).observe is Hook.observe or type(hook).process is not Hook.process:
        raise LateenError(f"{hook._title} needs `observe(self, packet)`, in place of `process`")
    for table in find_state(hook).values():
        if isinstance(table, ExactTable):
            # The kernel's maps do their own.
            table._evicts = False
    program = compile_nf(hook)
    arena, context = Arena(program), Context(seed)
    _check(program, arena)
    offsets, size, reach = {}, layout.FIRST_REGISTER, 0
    for path, state in program.states.items():
        state._start(context)
        if isinstance(state, Register) and path not in _OWN:
            offsets[state], size = size, round_up(size + len(state._memory), 8)
            reach = max(reach, offsets[state] + 2 * len(state._memory))
    if max(size, reach) > LARGEST_BLOCK:
        raise LateenError("a hook's registers can take 255 MiB")
    code = {
        kind: toolchain.build(
            repr((fingerprint(program, arena, None), site, kind)),
            partial(codegen.source, program, offsets, site, kind == Kind.TC),
        )
        for kind in _KINDS[site]
    }
    initial = {start: bytes(each._memory) for each, start in offsets.items() if each._written}
    tables = [_image_of(table, arena) for table in program.tables]
    return CompiledHook(
        program, HookImage(program.name, code, max(size, reach), initial, tables), offsets
    )


def _check(program: ir.Program, arena: Arena) -> None:
    refused = [(at, _REFUSED[type(n)]) for n, at in sites([program.run]) if type(n) in _REFUSED]
    if refused:
        raise CompileError(*min(refused, key=lambda each: (each[0].in_library, each[0].line)))
    for path, table in program.states.items():
        if table in arena.tables:
            geometry = arena.tables[table]
            if geometry.sides > 1 or table in program.on_expiry:
                raise LateenError(f"`{path}`: a hook's tables have one key, and no `on_expiry`")
            if geometry.stride > layout.LARGEST_SLOT:
                raise LateenError(f"`{path}`: a hook's entries have {layout.LARGEST_SLOT:,} bytes")


def _image_of(table: ir.Table, arena: Arena) -> TableImage:
    geometry = arena.tables[table]
    form = SlotFormat.of(table, geometry)
    slots = form.slots(np.zeros(len(table), []))
    for slot, ((key,), value) in zip(slots, table._contents, strict=True):
        slot[: geometry.key_words] = key_words(table, key)
        layout_of(table._value).write(slot.data.cast("B"), geometry.value, value)
    return TableImage(form, geometry.key_words, table.size, slots)
