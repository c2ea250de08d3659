"""DPDK's environment abstraction layer, which starts once in a process."""

import ctypes
import errno
import os
import shlex
import socket
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dataplane.errors import LateenError, UnsupportedError
from dataplane.ports.dpdk import toolchain

#: In the daemon's environment: further arguments for the EAL, and the cores to pin workers to.
ARGUMENTS, CORES = "LATEEN_DPDK_ARGS", "LATEEN_DPDK_CORES"
#: Without huge pages, all memory is mapped at the start. What is not touched costs nothing.
_VIRTUAL_ONLY = "--no-pci", "--no-huge", "--no-shconf", "-m", "4096"
#: Allowing a device that does not exist keeps the EAL from taking every one that it could.
_WITH_CARDS = "--in-memory", "--allow", "ffff:ff:1f.7"


class Eal:
    _running: "Eal | None" = None

    @classmethod
    def get(cls, *, needs_cards: bool, arguments: Sequence[str] = ()) -> "Eal":
        cls._running = running = cls._running or cls(arguments, has_cards=needs_cards)
        if needs_cards and not running.has_cards:
            raise LateenError(
                "this deployment began with virtual devices alone. To add a PCI device, replace "
                "all of its ports in one update."
            )
        return running

    def __init__(self, arguments: Sequence[str], *, has_cards: bool) -> None:
        self.has_cards = has_cards
        self.shim: Any = toolchain.load(Path(__file__).with_name("shim.c"))
        self.shim.lateen_pool.restype = ctypes.c_int64
        self._pools: dict[tuple[str, int], int] = {}
        self._cores: list[tuple[int, socket.socket]] = []
        cores = ",".join(map(str, sorted(os.sched_getaffinity(0))))
        words = ["lateen", "--no-telemetry", "--log-level", "warning", "--lcores", f"0@({cores})"]
        words += _WITH_CARDS if has_cards else _VIRTUAL_ONLY
        words += *arguments, *shlex.split(os.environ.get(ARGUMENTS, ""))
        # DPDK keeps these.
        self._arguments = (ctypes.c_char_p * len(words))(*map(os.fsencode, words))
        with (
            tempfile.TemporaryDirectory() as folder,
            self.attempt("DPDK cannot start") as check,
            # DPDK takes over the thread that starts it.
            ThreadPoolExecutor(1) as thread,
        ):
            # It makes a directory for itself even when it shares nothing.
            os.environ["RUNTIME_DIRECTORY"] = folder
            check(thread.submit(self.shim.lateen_init, len(words), self._arguments).result())

    @contextmanager
    def attempt(self, problem: str) -> Iterator[Any]:
        """It gives a function that passes on a result, or fails with DPDK's own message."""

        def check(result: int) -> int:
            if result < 0:
                log.seek(0)
                said = [line.strip() for line in log.read().decode(errors="replace").splitlines()]
                cause = "; ".join(filter(None, said[:3])) or os.strerror(-result)
                raise UnsupportedError(f"{problem}: {cause[:400]}. See `lateen doctor`.")
            return result

        with tempfile.TemporaryFile() as log:
            self.shim.lateen_log_to(log.fileno())
            try:
                yield check
            finally:
                self.shim.lateen_log_to(-1)

    def pool(self, device: str, size: int, numa_node: int) -> int:
        """A pool is never freed, since another device may still hold some of its mbufs."""
        if (device, size) not in self._pools:
            name = f"lateen{len(self._pools)}".encode()
            with self.attempt(f"there is no memory for {size:,} mbufs") as check:
                pool = self.shim.lateen_pool(name, size, numa_node)
                self._pools[device, size] = check(pool or -errno.ENOMEM)
        return self._pools[device, size]

    def cores_for(self, workers: int) -> list[int]:
        """Of those that `CORES` lists, so many that no other deployment has. Or else none."""
        for core in listed_cores():
            if len(self._cores) < workers:
                claim = socket.socket(socket.AF_UNIX)
                with suppress(OSError):
                    claim.bind(f"\0lateen-core-{core}")
                    self._cores.append((core, claim))
        if listed_cores() and len(self._cores) < workers:
            raise LateenError(f"{CORES} has {len(self._cores)} free cores, for {workers} workers")
        return [core for core, _ in self._cores]


def listed_cores() -> list[int]:
    text = os.environ.get(CORES, "")
    try:
        spans = [[*map(int, part.split("-"))] for part in text.replace(",", " ").split()]
    except ValueError:
        raise LateenError(f"{CORES} is a list such as 2,4-7, not `{text}`") from None
    cores = [core for span in spans for core in range(span[0], min(span[-1], 1 << 16) + 1)]
    if missing := [core for core in cores if core >= (os.cpu_count() or 1)]:
        raise LateenError(f"{CORES} lists core {missing[0]}, which this machine lacks")
    return cores
