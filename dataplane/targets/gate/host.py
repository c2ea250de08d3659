"""The gate on the host: its code, its memory, and what the control plane sets and reads."""

import ctypes
import functools
import json
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

from dataplane.compiler.pipeline import compile_nf
from dataplane.language.state.base import find_state
from dataplane.language.state.register import Register
from dataplane.native import cache
from dataplane.native.library import Library, environment, libc_address
from dataplane.native.memory import Memory
from dataplane.targets.gate import kernels
from dataplane.targets.gate.books import REGISTERS, Desk
from dataplane.targets.gate.gate import REASONS, HostGate
from dataplane.targets.gate.lobby import Level, TrafficClass
from dataplane.targets.soft.arena import Arena
from dataplane.targets.soft.codegen.module import generate
from dataplane.targets.soft.engine import SoftEngine


class LobbyLayout(NamedTuple):
    size: int
    #: By each register's path from the gate.
    offsets: dict[str, int]
    reasons: list[str]


@functools.cache
def lobby_layout() -> LobbyLayout:
    """It is the soft target's arena for `HostGate`. The cache saves running the frontend."""
    key = cache.key_for("the lobby", environment())
    if (stored := cache.read(key)) is None:
        program = compile_nf(HostGate())
        arena = Arena(program)
        offsets = {path: arena.registers[state] for path, state in program.states.items()}  # type: ignore[index]
        cache.write(key, stored := json.dumps([arena.size, offsets, program.reasons]).encode())
    return LobbyLayout(*json.loads(stored))


@functools.cache
def _library() -> Library:
    def source() -> str:
        program = compile_nf(HostGate())
        return generate(program, Arena(program))

    return Library("the overload gate", "HostGate", source)


class Doorkeeper:
    """Stands between the packet loop and an NF. A shed packet's code follows the NF's own."""

    def __init__(self, memory: Memory | None = None) -> None:
        layout = lobby_layout()
        self.memory = memory or Memory(layout.size)
        self._gate = HostGate()
        self.lobby = self._gate.lobby
        for path, state in find_state(self._gate).items():
            register: Register[Any] = state  # type: ignore[assignment]
            register._memory = self.memory.part(layout.offsets[path], len(register._memory)).view
        self.lobby.salt[0] = self.lobby.salt[0] or secrets.randbits(64)
        self.desk = desk = Desk()
        self.address = ctypes.addressof(desk)
        for name in REGISTERS.split():
            setattr(desk, name, self.memory.address + layout.offsets[f"lobby.{name}"])
        desk.gate, desk.lobby = _library().address("process"), self.memory.address
        desk.clock_gettime = libc_address("clock_gettime")
        self.process, self.advance, self.review = map(
            kernels.library().address, ("process", "advance", "review")
        )

    def guard(self, engine: SoftEngine, nic: tuple[int, int] = (0, 0)) -> None:
        """`nic` is a function to call after each burst, and its argument."""
        desk = self.desk
        desk.process, desk.advance = map(engine.library.address, ("process", "advance"))
        desk.arena, (desk.settle, desk.nic) = engine.arenas[0].address, nic
        for code, reason in enumerate(REASONS, len(engine.reasons) + 1):
            desk.codes[_verdict_for(reason)] = code
        self._gate.has_nic[0] = desk.nic != 0
        self.stand_down()

    def admit_to(self, process: int, advance: int, context: int) -> None:
        """In place of the guarded engine's own functions."""
        self.desk.process, self.desk.advance, self.desk.arena = process, advance, context

    def stand_down(self) -> None:
        """Shed nothing until overload is next detected."""
        self.lobby.level[0] = Level.CALM

    def set_policy(
        self, *, is_enabled: bool, target: int, classes: Sequence[TrafficClass], drag: int = 0
    ) -> None:
        """Times are in nanoseconds. `drag` is wasted on each admitted packet."""
        self.lobby.class_count[0] = 0
        for number, rule in enumerate(classes):
            self.lobby.classes[number] = rule
        self.lobby.class_count[0], self.lobby.target[0] = len(classes), target
        self.desk.is_enabled, self.desk.drag = is_enabled, drag

    @property
    def level(self) -> Level:
        return Level(self.lobby.level[0])

    def drops(self) -> dict[str, int]:
        return {reason: self.desk.shed[_verdict_for(reason)] for reason in REASONS}


def _verdict_for(reason: str) -> int:
    return lobby_layout().reasons.index(reason) + 1
