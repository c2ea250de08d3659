"""One version of a deployment: a runner, and what it was given to run with."""

import asyncio
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from controlplane.daemon import receivers
from controlplane.daemon.process import RunnerProcess
from controlplane.daemon.receivers import Receivers
from controlplane.daemon.records import SCRATCH, Record
from controlplane.runner.runner import Runner


class Version:
    def __init__(
        self, record: Record, home: Path, sockets: Receivers, process: RunnerProcess
    ) -> None:
        self.record = record
        self.receivers = sockets
        self.process = process
        #: What its state takes when all tables are full.
        self.memory = 0
        self.warnings: list[str] = []
        self._home = home
        self._is_prepared = False
        self._scratch: Path | None = None

    async def prepare(
        self, check_memory: Callable[[int], None], *, can_attach: bool, is_restart: bool
    ) -> None:
        self._scratch = Path(tempfile.mkdtemp(prefix=SCRATCH, dir=self._home))
        ask, spec = self.process.ask, self.record.spec
        await ask(Runner.unpack, spec.function, self._scratch)
        await ask(Runner.build, spec, can_attach)
        check_memory(memory := await ask(Runner.compile))
        self.memory = memory
        descriptors = [each.fileno() if each else None for each in self.receivers.values()]
        self.warnings += await ask(Runner.prepare, self._home, descriptors, is_restart)
        self._is_prepared = True

    def abandon(self, because: str) -> None:
        """End its preparation. Once it is taking over, it is left to finish, unless it hangs."""
        if not self._is_prepared or self.process.is_stuck:
            self.process.kill(because)

    async def discard(self, survivor: "Version | None" = None) -> None:
        self.process.kill()
        await asyncio.shield(self.process.ended)
        await asyncio.to_thread(self._release, survivor.receivers if survivor else {})

    def _release(self, shared: Receivers) -> None:
        receivers.close(self.receivers, but=shared)
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
