"""Admission control on the host: its code, its memory, its policy and its counts."""

import ctypes
import functools
import json
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataplane.admission import kernels
from dataplane.admission.program import REASONS, HostAdmission
from dataplane.admission.state import Level, TrafficClass
from dataplane.admission.structs import CONTEXT, REGISTERS, AdmissionContext
from dataplane.compiler.pipeline import compile_nf
from dataplane.language.state.base import find_state
from dataplane.language.state.hashing import scramble
from dataplane.language.state.register import Register
from dataplane.native import cache
from dataplane.native.environment import environment
from dataplane.native.library import libc_address
from dataplane.native.memory import Memory
from dataplane.state.arena import STAMP_FACTOR, Arena
from dataplane.targets.engine import Engine


class StateLayout(NamedTuple):
    size: int
    #: By each register's path from admission control.
    offsets: dict[str, int]
    reasons: list[str]


class Established(NamedTuple):
    """The Bloom filter of established flows: its salt, and its words that are not zero."""

    salt: int
    places: NDArray[Any]
    words: NDArray[Any]


@functools.cache
def state_layout() -> StateLayout:
    """It is the soft target's arena for `HostAdmission`. The cache saves running the frontend."""
    key = cache.key_for("admission state", environment())
    if (stored := cache.read(key)) is None:
        program = compile_nf(HostAdmission())
        arena = Arena(program)
        offsets = {path: arena.registers[state] for path, state in program.states.items()}  # type: ignore[index]
        cache.write(key, stored := json.dumps([arena.size, offsets, program.reasons]).encode())
    return StateLayout(*json.loads(stored))


class AdmissionControl:
    """Stands between the packet loop and an NF. A shed packet's code follows the NF's own."""

    def __init__(self, engine: Engine, worker: int = 0) -> None:
        self._engine, self._worker, layout = engine, worker, state_layout()
        on_nic = engine.tier and engine.tier.admission_memory
        self.memory = on_nic or Memory(layout.size)
        if not on_nic:
            # Or the first packets would wait for its pages, for long enough to look like a queue.
            self.memory.claim()
        self._library = engine.compile_beside(HostAdmission)
        self._admission = HostAdmission()
        self.state = self._admission.state
        for path, state in find_state(self._admission).items():
            register: Register[Any] = state  # type: ignore[assignment]
            register._memory = self.memory.part(layout.offsets[path], len(register._memory)).view
        self.state.salt[0] = self.state.salt[0] or secrets.randbits(64)
        self.context = context = AdmissionContext()
        self.address = ctypes.addressof(context)
        #: The address of `is_slow`.
        self.slowness = self.address + CONTEXT.is_slow
        for name in REGISTERS.split():
            setattr(context, name, self.memory.address + layout.offsets[f"state.{name}"])
        context.program, context.state = self._library.address("process"), self.memory.address
        context.clock_gettime = libc_address("clock_gettime")
        self.process, self.advance, self.review = map(
            kernels.library().address, ("process", "advance", "review")
        )

    def guard(self) -> None:
        """Begin, once no other version uses the state."""
        context, engine, tier = self.context, self._engine, self._engine.tier
        code = (tier and tier.host_code) or engine.host_code(self._worker)
        context.process, context.advance, context.arena = code
        context.journal = engine.stamping_journal()
        if context.journal:
            factor = ctypes.c_uint64.from_address(context.arena + STAMP_FACTOR)
            factor.value = scramble(self.state.salt[0]) | 1
        context.settle, context.nic = tier.after_burst if tier else (0, 0)
        for verdict, reason in enumerate(REASONS, len(engine.reasons) + 1):
            context.codes[_verdict_for(reason)] = verdict
        self._admission.has_nic[0] = context.nic != 0
        self.stand_down()

    def stand_down(self) -> None:
        """Shed nothing until overload is next detected."""
        self.state.level[0] = Level.CALM

    def established(self) -> Established:
        places = np.flatnonzero(words := self._filter())
        return Established(self.state.salt[0], places, words[places])

    def take_in(self, established: Established) -> None:
        """Before `guard`. Under XDP the last version may have had this very memory."""
        if established.salt != self.state.salt[0]:
            self.state.salt[0], words = established.salt, self._filter()
            words[:] = 0
            words[established.places] = established.words

    def share_with(self, other: "AdmissionControl") -> None:
        """Give it this one's salt, and the flows that this one knows as well as its own."""
        other.state.salt[0], theirs = self.state.salt[0], other._filter().view(np.uint8)
        np.maximum(theirs, self._filter().view(np.uint8), out=theirs)

    def _filter(self) -> NDArray[np.uint64]:
        return np.frombuffer(self.state._known._memory, np.uint64)

    def set_policy(
        self, *, is_enabled: bool, target: int, classes: Sequence[TrafficClass], drag: int = 0
    ) -> None:
        """Times are in nanoseconds. `drag` is wasted on each admitted packet."""
        self.state.class_count[0] = 0
        for number, rule in enumerate(classes):
            self.state.classes[number] = rule
        self.state.class_count[0], self.state.target[0] = len(classes), target
        self.context.is_enabled, self.context.drag = is_enabled, drag

    @property
    def level(self) -> Level:
        return Level(self.state.level[0])

    def drops(self) -> dict[str, int]:
        return {reason: self.context.shed[_verdict_for(reason)] for reason in REASONS}


def _verdict_for(reason: str) -> int:
    return state_layout().reasons.index(reason) + 1
