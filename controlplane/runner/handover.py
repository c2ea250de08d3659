"""Taking over the state file that the last runner left, whether it paused or died."""

import errno
import json
import os
import secrets
from contextlib import suppress
from pathlib import Path

from grpc import StatusCode

from controlplane.api.errors import ControlError
from controlplane.residency.manager import Holdings
from controlplane.tables.store import Store
from dataplane.language.chain import reshaped_state, stages_of
from dataplane.loading.users_code import users_code
from dataplane.ports.loop import Emit
from dataplane.state import files
from dataplane.state.clock import Clock
from dataplane.state.durable import DurableState
from dataplane.state.handover import StateImport
from dataplane.state.statefile import STATE_FILE, DamagedError, State, finish_describing, this_boot
from dataplane.targets import choice
from dataplane.targets.engine import Engine
from dataplane.targets.target import Leftover

#: Besides its arena, a state file has a header and a description.
_OVERHEAD = 1 << 20


class StateHandover:
    def __init__(self, home: Path, scratch: Path, emit: Emit) -> None:
        self._home, self._emit, self.clock = home, emit, Clock(home)
        self.file, self._former_file = home / STATE_FILE, home / f"{STATE_FILE}.former"
        self._new_file: Path | None = scratch / STATE_FILE
        if self._former_file.exists() and not self.file.exists():
            self._former_file.rename(self.file)
        self._next_description = home / f"{STATE_FILE}.description"
        finish_describing(self.file, self._next_description)
        # Loaded now, and not while packets wait.
        self._pinning = [kind for kind in choice.installed().values() if kind.is_pinned]
        #: What the last version left running on its NIC.
        self.leftover: Leftover | None = None
        self._imported: StateImport | None = None

    def seed(self) -> int:
        """Entries may depend on hashes, so a deployment keeps the seed that it first drew."""
        with suppress(DamagedError, FileNotFoundError):
            return State.read(self.file, check=False).description.seed
        return secrets.randbits(62)

    def create_file(self, size: int, *, is_restart: bool) -> int:
        """A restart that finds no room for a second file builds its state in memory."""
        assert self._new_file is not None
        descriptor = os.open(self._new_file, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            if is_restart and self.file.exists():
                self._former_file.unlink(missing_ok=True)
                os.posix_fallocate(descriptor, 0, max(self.file.stat().st_size, size) + _OVERHEAD)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            os.close(descriptor)
            self._new_file.unlink()
            self._new_file, descriptor = None, os.memfd_create(STATE_FILE)
        return descriptor

    def import_state(
        self, engine: Engine, store: Store, holdings: Holdings, *, is_whole: bool, may_lose: bool
    ) -> tuple[list[str], Holdings]:
        """Return what was not kept, and the NIC's `holdings` by their new slots."""
        # A standby's clock has been set since it was prepared.
        self.clock = Clock(self._home)
        state, stages, former = store.state, stages_of(engine.nf), self._read(check=not is_whole)
        self.leftover = next(filter(None, (k.leftover(self._home) for k in self._pinning)), None)
        resident, pinned = holdings
        if self.leftover and former:
            resident = self.leftover.recover(former, self.clock.now()) | resident
        for name, exported in former.description.exported.items() if former else ():
            if name in stages and exported is not None:
                with users_code(type(stages[name])):
                    stages[name].import_state(exported)
        state.note_initial_entries()
        losses, warnings = self._carry(engine, store, former)
        if losses and not may_lose:
            raise ControlError(
                StatusCode.FAILED_PRECONDITION,
                f"{'; '.join(losses)}. The old version is still running. "
                "To update it all the same, add --discard-state.",
            )
        state.pass_imported_entries()
        warnings += state.warnings
        _export(engine, state, is_checked=True)
        state.describe()
        for loss in losses:
            self._emit("state_lost", loss, True)
        if (imported := self._imported) is None:
            return losses + warnings, ({}, {})
        return losses + warnings, (imported.renumbered(resident), imported.renumbered(pinned))

    def describe_anew(self, engine: Engine, state: DurableState) -> None:
        """After a change of live settings."""
        _export(engine, state, is_checked=False)
        state.describe(self._next_description)

    def commit(self, state: DurableState) -> None:
        if self._new_file is None:
            state.move_to(os.open(self.file, os.O_RDWR | os.O_CREAT, 0o600))
            return
        # In two steps, because ext4 writes a file out before it lets it replace another.
        self._former_file.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            self.file.rename(self._former_file)
        self._new_file.rename(self.file)

    def tidy(self) -> None:
        """Freeing the old file takes time, so it waits until packets flow again."""
        self._imported = self.leftover = None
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
        self._emit(
            "state_damaged", f"{path.name} is damaged: {damage}. It is now {kept}. {outcome}", True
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
        self, engine: Engine, store: Store, former: State | None
    ) -> tuple[list[str], list[str]]:
        if former is None:
            store.state.seal()
            engine.advance(self.clock.now())
            return list(store.replay(carried=()).values()), []
        self._imported = imported = StateImport(store.state, former)
        imported.carry_registers()
        store.state.seal()
        engine.advance(max(self.clock.now(), former.now))
        imported.carry_tables(reshaped_state(engine.nf))
        # Once the machine has restarted, the file may be older than the last write.
        is_current = former.description.boot == this_boot()
        carried = {engine.program.states[name] for name in imported.carried if is_current}
        losses = store.replay(carried) | imported.losses
        reshaped = (name for name in store.views if _holds(name, imported.restarted))
        warnings = [
            f"`{name}` starts afresh: its size, type or meaning has changed" for name in reshaped
        ]
        return list(losses.values()), warnings


def _export(engine: Engine, state: DurableState, *, is_checked: bool) -> None:
    exported = {}
    for name, stage in stages_of(engine.nf).items():
        with users_code(type(stage)):
            exported[name] = stage.export_state()
            if is_checked:
                json.dumps(exported[name])
    state.description.exported = exported


def _holds(table: str, registers: list[str]) -> bool:
    return any(f"{register}.".startswith(f"{table}.") for register in registers)
