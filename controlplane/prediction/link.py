"""A worker's end of its predictor."""

import mmap
import os
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager

from controlplane.api import control_pb2 as pb
from controlplane.client.connection import Connection
from controlplane.prediction import layout
from dataplane import LateenError

#: Seconds. The first start compiles it.
_TIMEOUT = 300


class Link:
    """It has the daemon at `address`, which must be on this machine, deploy one."""

    def __init__(self, address: str, name: str, spec: pb.PredictorSpec) -> None:
        request, self._name = pb.DeployPredictorRequest(name=name, spec=spec), name
        with closing(Connection(address, None)) as daemon:
            path = daemon.call("DeployPredictor", request, pb.Predictor, _TIMEOUT).socket
        self._socket, self._unanswered = socket.socket(socket.AF_UNIX), 0
        self._socket.settimeout(_TIMEOUT)
        with self._explained():
            self._socket.connect(path)
            (shared,) = socket.recv_fds(self._socket, 1, 1)[1]
        memory = mmap.mmap(shared, 0)
        os.close(shared)
        self._counters = layout.counters_in(memory)
        self.channels = list(layout.channels_in(memory, spec))

    @property
    def cpu_seconds(self) -> float:
        return int(self._counters["cpu_nanoseconds"]) / 1e9

    def hand_over(self, channel: int) -> None:
        """The channel's memory is the predictor's until `take_back` returns."""
        with self._explained():
            self._socket.send(bytes([channel]))
        self._unanswered += 1

    def take_back(self) -> None:
        with self._explained():
            for _ in range(self._unanswered):
                (_,) = self._socket.recv(1)
        self._unanswered = 0

    def close(self) -> None:
        self._socket.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError):
            raise LateenError(f"the predictor `{self._name}` was lost") from None
