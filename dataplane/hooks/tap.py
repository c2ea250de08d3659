"""Showing a deployment's hooks the packets that the host tier completes.

The kernel runs the same programs on them as on the NIC's, so a hook has one set of counts.
"""

import ctypes
import functools
from collections.abc import Sequence

from dataplane.bpf import tail_calls, toolchain
from dataplane.bpf.assembly import Assembly
from dataplane.bpf.programs import Action, Program
from dataplane.bpf.syscall import NUMBER
from dataplane.bpf.tail_calls import TailCalls
from dataplane.language.hooks import reason_number
from dataplane.native.library import Library, libc_address
from dataplane.native.structures import offsets_of, words
from dataplane.ports.forwarding.layout import LOSSES


class TapContext(ctypes.Structure):
    _fields_ = (
        # `numbers` has each verdict's reason, and before its start each of the ports' losses.
        *words("syscall bpf told numbers"),
        ("request", ctypes.c_uint32 * 10),
    )


TAP = offsets_of(TapContext)


@functools.cache
def _library() -> Library:
    return Library("the hooks' feed", f"from {__package__}.kernel import show\n__all__ = ['show']")


class HookTap:
    """`function` takes `address`, a frame, its size and its fate."""

    def __init__(self, shared: TailCalls, reasons: Sequence[str]) -> None:
        self._shared = shared
        self._program = Program.load("shown", toolchain.build("shown", _source), shared.maps)
        numbers = [*map(reason_number, reversed(LOSSES)), 0, *map(reason_number, reasons)]
        self._numbers = (ctypes.c_int64 * len(numbers))(*numbers)
        start = ctypes.addressof(self._numbers) + 8 * len(LOSSES)
        self._case = TapContext(libc_address("syscall"), NUMBER, shared.told.memory.address, start)
        self._case.request[0] = self._program.descriptor
        self.function, self.address = _library().address("show"), ctypes.addressof(self._case)


def _source() -> str:
    asm = Assembly()
    note = asm.own_words("note", int(Action.DROP))
    for field in (tail_calls.REASON, tail_calls.LENGTH):
        asm.store(asm.load(asm.symbol("told"), field), note, field)
    asm.go_on_to("tail_calls", tail_calls.HOOKS)
    asm.finish(int(Action.DROP))
    return asm.text()
