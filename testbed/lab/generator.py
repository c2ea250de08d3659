"""A packet generator on DPDK, in a process of its own. It reaches its devices by vhost-user."""

import ctypes
import functools
import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dataplane import SECOND, LateenError
from dataplane.native.structures import words
from dataplane.ports.dpdk import toolchain
from testbed.bench.framing import trace_of
from testbed.frames import Column, Flows
from testbed.lab.namespaces import Lab

Result = TypeVar("Result")
ROLES = "inside", "outside"
_SOURCE = Path(__file__).parents[1] / "bench" / "peers" / "generator.c"
_EAL = "generator --no-huge --no-pci --no-shconf --no-telemetry -m 512 --log-level error"
#: These make the fastest of virtio's rings.
_WIDEST_VECTORS = "--force-max-simd-bitwidth=512"
_RING = "queue_size=1024,packed_vq=1,mrg_rxbuf=0,in_order=1,vectorized=1"
_DEVICE = "net_virtio_user{},path={},mac=02:00:00:00:00:01," + _RING
_UNLIMITED = 1 << 60
#: Frames under way, where none may be lost.
_WINDOW = 256
#: A UDP flow from 10.255.255.254 to 192.0.2.1.
_PROBE = 0x0AFFFFFE, 0xC0000201, 9, 9, 17
_PR_SET_PDEATHSIG, _SIGKILL = 1, 9


class Run(ctypes.Structure):
    _fields_ = (
        *words("inside outside trace rows first count nanoseconds per_second window output delays"),
        *words("sent refused received received_in_time damaged elapsed"),
    )


class Outcome(NamedTuple):
    sent: int
    #: How often a frame found its queue full.
    refused: int
    received: int
    #: In million packets a second.
    rate: float
    #: Each frame as it came back, or its delay in nanoseconds, if that was asked for.
    frames: Column | None

    @property
    def is_lossless(self) -> bool:
        return self.refused == 0 and self.received == self.sent

    @property
    def is_generator_bound(self) -> bool:
        """A device that is the limit keeps its queues full."""
        return self.refused < self.sent / 20


def vhost_ports(folder: Path, name: str) -> dict[str, str]:
    """Devices for the generator to connect to, by their roles."""
    return {
        role: f"net_vhost{number},iface={socket_of(folder, name, role)}"
        for number, role in enumerate(ROLES)
    }


def socket_of(folder: Path, name: str, role: str) -> Path:
    return folder / f"{name}-{role}"


class Generator:
    def __init__(self, lab: Lab, folder: Path, core: int) -> None:
        toolchain.version()
        self._folder = folder
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        lab.cleanup.callback(self._process.shutdown, wait=False)
        self.pid = self.submit(_start, folder, core).result()
        lab.cleanup.callback(os.kill, self.pid, _SIGKILL)

    def connect(self, name: str) -> "Link":
        """To the sockets of `vhost_ports`, once they are there."""
        sockets = [socket_of(self._folder, name, role) for role in ROLES]
        deadline = time.monotonic() + 120
        while not all(path.exists() for path in sockets):
            if time.monotonic() > deadline:
                raise LateenError(f"{name} did not open its ports")
            time.sleep(0.02)
        link = Link(self, name, self.submit(_open, sockets).result())
        # The other end takes a while to set its queues up.
        link.load(trace_of(Flows(*np.array([_PROBE]).T)))
        while not link.pace(1000, 0.05).result().is_lossless:
            if time.monotonic() > deadline:
                raise LateenError(f"{name} forwards nothing")
        return link

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        return self._process.submit(function, *arguments)


class Link:
    """To both ports of one device under test."""

    def __init__(self, generator: Generator, name: str, ports: list[int]) -> None:
        self._generator, self.name, self._ports = generator, name, ports

    def load(self, trace: Column) -> None:
        self._generator.submit(_load, self._ports[0], trace).result()

    def play(self, trace: Column, output: Column) -> float:
        """Once, and no faster than the device takes it. `output` gets the frames that come back."""
        self.load(trace)
        outcome = self._run("frames", count=len(trace), window=_WINDOW, seconds=600).result()
        if outcome.received != len(trace) or outcome.frames is None:
            raise AssertionError(
                f"{self.name} returned {outcome.received:,} of {len(trace):,} frames"
            )
        output[:] = outcome.frames
        return outcome.rate

    def flood(self, seconds: float) -> Outcome:
        """Round the loaded trace, as fast as the device's queues take it."""
        return self._run(None, seconds=seconds).result()

    def pace(self, per_second: float, seconds: float, wanted: str | None = None) -> Future[Outcome]:
        """`wanted` is "frames" or "delays"; then it goes round the trace at most once."""
        return self._run(wanted, seconds=seconds, per_second=round(per_second))

    def _run(self, wanted: str | None, seconds: float, **limits: int) -> Future[Outcome]:
        limits = {"count": _UNLIMITED, "window": _UNLIMITED} | limits
        limits |= {"nanoseconds": round(seconds * SECOND)}
        return self._generator.submit(_play, self._ports, wanted, limits)


# The rest runs in the generator's process.

_traces: dict[int, Column] = {}
_positions: dict[int, int] = {}


@functools.cache
def _library() -> Any:
    return toolchain.load(_SOURCE, ["-O3", "-march=native"])


def _start(folder: Path, core: int) -> int:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, _SIGKILL)
    os.environ["RUNTIME_DIRECTORY"] = str(folder)
    arguments = f"{_EAL} {_WIDEST_VECTORS} --lcores 0@{core}".encode().split()
    if _library().generator_start(len(arguments), (ctypes.c_char_p * len(arguments))(*arguments)):
        raise LateenError("the generator could not start; DPDK's own message is above")
    return os.getpid()


def _open(sockets: list[Path]) -> list[int]:
    first = 2 * len(_positions)
    devices = (_DEVICE.format(number, path) for number, path in enumerate(sockets, first))
    ports = [_library().generator_open(device.encode()) for device in devices]
    if min(ports) < 0:
        raise LateenError("the generator could not connect; DPDK's own message is above")
    _positions[ports[0]] = 0
    return ports


def _load(port: int, trace: Column) -> None:
    _traces[port], _positions[port] = np.ascontiguousarray(trace), 0


def _play(ports: list[int], wanted: str | None, limits: dict[str, int]) -> Outcome:
    trace, frames = _traces[ports[0]], None
    run = Run(*ports, trace.ctypes.data, len(trace), _positions[ports[0]], **limits)
    if wanted:
        frames = np.full_like(trace, 0) if wanted == "frames" else np.full(len(trace), 0)
        setattr(run, "output" if wanted == "frames" else wanted, frames.ctypes.data)
        run.first, run.count = 0, min(run.count, len(trace))
    _library().generator_play(ctypes.byref(run))
    if run.damaged:
        raise AssertionError(f"{run.damaged:,} frames came back damaged, or by the wrong port")
    _positions[ports[0]], rate = run.first, 1e3 * run.received_in_time / run.elapsed
    offered = run.sent + run.refused * bool(run.per_second)
    return Outcome(
        run.sent, run.refused, run.received, rate, frames if frames is None else frames[:offered]
    )
