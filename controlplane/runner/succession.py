"""Taking over the state file that the last runner left, whether it paused or died."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from grpc import StatusCode

from controlplane import files
from controlplane.errors import ControlError
from controlplane.tables.store import Store
from controlplane.users_code import users_code
from dataplane.language.chain import stages_of
from dataplane.targets.soft.durable.engine import DurableEngine
from dataplane.targets.soft.durable.inheritance import Inheritance
from dataplane.targets.soft.durable.statefile import DamagedError, State, this_boot
from dataplane.targets.xdp.attachment import withdraw
from dataplane.targets.xdp.legacy import Legacy, forget
from dataplane.targets.xdp.pins import Pins

STATE_FILE = "flows.state"


class Succession:
    def __init__(self, home: Path, scratch: Path, tell: Callable[[str, str], None]) -> None:
        self.new_file = scratch / STATE_FILE
        self._home = home
        self.file, self._former_file = home / STATE_FILE, home / f"{STATE_FILE}.former"
        self._tell = tell
        self.former: State | None = None
        if self._former_file.exists() and not self.file.exists():
            self._former_file.rename(self.file)
        self._pins = Pins(home.parents[1])
        #: What the last version left on its NIC, and the slots of the entries there.
        self.legacy: Legacy | None = None
        self.resident: dict[str, Any] = {}
        self.has_file = self.file.exists()

    def seed(self) -> int:
        """Entries may depend on hashes, so a deployment keeps the seed that it first drew."""
        with suppress(DamagedError, FileNotFoundError):
            return State.read(self.file, check=False).description.seed
        return secrets.randbits(62)

    def inherit(
        self, engine: DurableEngine, store: Store, *, is_whole: bool, may_lose: bool
    ) -> list[str]:
        """Return what was not kept."""
        self.former = former = self._read(check=not is_whole)
        if self._pins.ports_of(self._home.name):
            self.legacy = Legacy.find(self._pins.of_deployment(self._home.name))
        if self.legacy and former:
            self.resident = self.legacy.salvage(former, self.file)
        stages = stages_of(engine.nf)
        for name, bequest in former.description.bequest.items() if former else ():
            if name in stages and bequest is not None:
                with users_code(type(stages[name])):
                    stages[name].inherit(bequest)
        engine.note_initial_entries()
        losses, warnings = self._carry(engine, store, former)
        if losses and not may_lose:
            raise ControlError(
                StatusCode.FAILED_PRECONDITION,
                f"{'; '.join(losses)}. The old version is still running. "
                "To update it all the same, add --discard-state.",
            )
        engine.pass_inherited_entries()
        engine.state.description.bequest = {}
        for name, stage in stages.items():
            with users_code(type(stage)):
                engine.state.description.bequest[name] = stage.bequest()
                engine.state.description.encoded()
        engine.describe()
        for loss in losses:
            self._tell("state_lost", loss)
        return losses + warnings

    def commit(self) -> None:
        # In two steps, because ext4 writes a file out before it lets it replace another.
        self._former_file.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            self.file.rename(self._former_file)
        self.new_file.rename(self.file)

    def withdraw_from_all_but(self, interfaces: list[str]) -> None:
        """Take the last version's program off the interfaces on which none replaces it."""
        withdraw(self._pins, self._home.name, but=interfaces)
        if self.legacy and not interfaces:
            forget(self._pins.of_deployment(self._home.name))

    def tidy(self) -> None:
        """Freeing the old file takes time, so it waits until packets flow again."""
        self.former = self.legacy = None
        self._former_file.unlink(missing_ok=True)
        files.sync(self._home)

    def set_aside(self, path: Path, damage: str) -> None:
        kept = files.set_aside(path, self._home.parents[1])
        if path == self.file:
            outcome = "Flows start afresh, and what was written through the API is restored."
        elif path.suffix == ".json":
            outcome = "The policies are the default ones again."
        else:
            outcome = "The writes that it held from there on cannot be restored."
        self._tell(
            "state_damaged", f"{path.name} is damaged: {damage}. It is now {kept}. {outcome}"
        )

    def _read(self, *, check: bool) -> State | None:
        try:
            return State.read(self.file, check=check)
        except DamagedError as damage:
            self.set_aside(self.file, str(damage))
        except FileNotFoundError:
            pass
        return None

    def _carry(
        self, engine: DurableEngine, store: Store, former: State | None
    ) -> tuple[list[str], list[str]]:
        if former is None:
            engine.seal()
            engine.advance(time.time_ns())
            return list(store.replay(carried=()).values()), []
        inheritance = Inheritance(engine, former)
        inheritance.carry_registers()
        engine.seal()
        engine.advance(max(time.time_ns(), former.now))
        inheritance.carry_tables()
        # Once the machine has restarted, the file may be older than the last write.
        is_current = former.description.boot == this_boot()
        carried = {engine.program.states[name] for name in inheritance.carried if is_current}
        losses = store.replay(carried) | inheritance.losses
        reshaped = (name for name in store.views if _holds(name, inheritance.restarted))
        warnings = [f"`{name}` starts afresh: its size or type has changed" for name in reshaped]
        return list(losses.values()), warnings


def _holds(table: str, registers: list[str]) -> bool:
    return any(f"{register}.".startswith(f"{table}.") for register in registers)
