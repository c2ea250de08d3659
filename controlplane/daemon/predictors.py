"""The daemon's predictors. Each lasts as long as its worker stays connected."""

import asyncio
import os
import socket
import struct
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.api.errors import ControlError
from controlplane.api.names import check_name
from controlplane.prediction import layout
from dataplane import LateenError

if TYPE_CHECKING:
    from controlplane.daemon.node import Node

MAX_PREDICTORS = MAX_CHANNELS = 64
MAX_ROWS, MAX_WIDTH, MAX_STALENESS = 1 << 30, 1 << 16, 1000
#: Besides its trend, each row has so many bytes of bookkeeping at most.
_FOR_EACH_ROW = 48


class Running(NamedTuple):
    description: pb.Predictor
    process: "subprocess.Popen[bytes]"
    shared: int
    cleanup: ExitStack


class Predictors:
    def __init__(self, node: "Node") -> None:
        self._node, self._running = node, dict[str, Running]()

    @property
    def memory(self) -> int:
        return sum(each.description.memory_bytes for each in self._running.values())

    def describe(self) -> list[pb.Predictor]:
        for each in self._running.values():
            counters = struct.iter_unpack("q", os.pread(each.shared, 8 * len(layout.COUNTERS), 0))
            for name, (count,) in zip(layout.COUNTERS, counters, strict=True):
                setattr(each.description, name, count)
        return [self._running[name].description for name in sorted(self._running)]

    def deploy(self, name: str, spec: pb.PredictorSpec) -> pb.Predictor:
        self._check(name, spec)
        history = min(spec.history_bytes, sum(8 * c.rows * c.width for c in spec.channels))
        memory = layout.size_of(spec) + history + sum(_FOR_EACH_ROW * c.rows for c in spec.channels)
        self._node.check_memory(memory, "Use more workers, or less history.")
        with ExitStack() as cleanup, socket.socket(socket.AF_UNIX) as listener:
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lateen-"))
            listener.bind(path := f"{folder}/predictor")
            listener.listen()
            cleanup.callback(os.close, shared := os.memfd_create("lateen-predictor"))
            os.ftruncate(shared, layout.size_of(spec))
            files = listener.fileno(), shared
            command = [
                sys.executable,
                "-Pm",
                "controlplane.prediction",
                spec.SerializeToString().hex(),
            ]
            process = subprocess.Popen(
                [*command, *map(str, files)], pass_fds=files, start_new_session=True
            )
            cleanup.callback(os.close, exit_news := os.pidfd_open(process.pid))
            loop = asyncio.get_running_loop()
            loop.add_reader(exit_news, self._end, name)
            cleanup.callback(loop.remove_reader, exit_news)
            described = pb.Predictor(name=name, socket=path, pid=process.pid, memory_bytes=memory)
            self._running[name] = Running(described, process, shared, cleanup.pop_all())
        self._node.events.publish(name, "deployed", "deployed a predictor")
        return described

    def end_all(self) -> None:
        for name in list(self._running):
            self._running[name].process.kill()
            self._end(name)

    def _end(self, name: str) -> None:
        _, process, _, cleanup = self._running.pop(name)
        cleanup.close()
        if status := process.wait():
            self._node.events.publish(
                name, "failed", f"the predictor ended with status {status}", True
            )
        else:
            self._node.events.publish(name, "removed", "the predictor's worker has gone")

    def _check(self, name: str, spec: pb.PredictorSpec) -> None:
        check_name(name, "a predictor's name")
        if name in self._running:
            raise ControlError(StatusCode.ALREADY_EXISTS, f"there is a predictor `{name}` already")
        if len(self._running) == MAX_PREDICTORS:
            message = f"a daemon has at most {MAX_PREDICTORS} predictors"
            raise ControlError(StatusCode.RESOURCE_EXHAUSTED, message)
        fit = all(c.rows <= MAX_ROWS and 0 < c.width <= MAX_WIDTH for c in spec.channels)
        if not fit or not 0 < len(spec.channels) <= MAX_CHANNELS:
            raise LateenError(
                f"a predictor has 1 to {MAX_CHANNELS} channels, each of up to {MAX_ROWS:,} rows "
                f"of 1 to {MAX_WIDTH:,} numbers"
            )
        if not 0 <= spec.share <= 1 or spec.staleness > MAX_STALENESS:
            raise LateenError(f"`share` is from 0 to 1, and `staleness` up to {MAX_STALENESS:,}")
