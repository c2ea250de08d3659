"""A daemon of one's own, for a lab or a benchmark."""

import os
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from pathlib import Path

from controlplane.client import Client, ControlError
from dataplane import LateenError
from dataplane.bpf.pins import Pins
from testbed.lab.namespaces import Host, start

_TIMEOUT = 60


class Daemon:
    """It runs in `host`, if one is given, and its files go when `cleanup` closes."""

    def __init__(
        self,
        cleanup: ExitStack,
        host: Host | None = None,
        options: Sequence[object] = (),
        environment: Mapping[str, str] = {},
    ) -> None:
        self._cleanup, self._host, self._options = cleanup, host, options
        self._environment = environment
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lateen-")))
        self.state = self.folder / "state"
        cleanup.callback(Pins(self.state).clear)
        self.address = f"unix:{self.folder}/lateen.sock"
        self.client = cleanup.enter_context(Client(self.address))
        self.start()

    def start(self) -> None:
        command = [sys.executable, "-P", "-m", "controlplane.cli.main", "serve", *self._options]
        command += ["--state-dir", self.state, "--listen", self.address]
        place = self._host.entered() if self._host else nullcontext()
        with place, (self.folder / "log").open("ab") as log:
            environment = {**os.environ, **self._environment}
            self.process = start(command, self._cleanup, stdout=log, stderr=log, env=environment)
        deadline = time.monotonic() + _TIMEOUT
        while not self._answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise LateenError(f"the daemon did not start:\n{self.log}")
            time.sleep(0.02)

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text()

    def _answers(self) -> bool:
        try:
            self.client.deployments()
        except ControlError:
            return False
        return True
