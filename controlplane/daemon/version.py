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
        self.has_live_settings = False
        self._home = home
        self._is_prepared = False
        self._scratch: Path | None = None

    async def build(self, check_memory: Callable[[int], None], *, can_attach: bool) -> None:
        self._scratch = Path(tempfile.mkdtemp(prefix=SCRATCH, dir=self._home))
        check_memory(memory := await self._build(self._scratch, can_attach))
        self.memory = memory

    async def move_beside(self, old: "Version") -> None:
        """To the process that has the ports. A crash or a hang would have shown itself by now."""
        assert self._scratch is not None
        await (trial := self.process).ask(Runner.fill_cache)
        self.process = await old.process.beside()
        trial.kill()
        await asyncio.shield(trial.ended)
        await self._build(self._scratch, can_attach=False)

    async def prepare(self, *, is_restart: bool, seed: int | None = None) -> None:
        descriptors: dict[str, list[int]] = {}
        for (port, *_), receiver in self.receivers.items():
            descriptors.setdefault(port, []).extend([receiver.fileno()] if receiver else [])
        self.warnings += await self.process.ask(
            Runner.prepare, self._home, descriptors, is_restart, seed
        )
        self.has_live_settings = await self.process.ask(Runner.has_live_settings)
        self._is_prepared = True

    def abandon(self, because: str) -> None:
        """End its preparation. Once it is taking over, it is left to finish, unless it hangs."""
        if not self._is_prepared or self.process.is_stuck:
            self.process.kill(because)

    async def discard(self, survivor: "Version | None" = None) -> None:
        if survivor and survivor.process.pid == self.process.pid:
            await self.process.leave()
        else:
            self.process.kill()
        await asyncio.shield(self.process.ended)
        await asyncio.to_thread(self._release, survivor.receivers if survivor else {})

    async def _build(self, scratch: Path, can_attach: bool) -> int:
        ask, spec = self.process.ask, self.record.spec
        await ask(Runner.unpack, spec.function, scratch)
        await ask(Runner.build, spec, can_attach)
        return await ask(Runner.compile)

    def _release(self, shared: Receivers) -> None:
        receivers.close(self.receivers, but=shared)
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
