"""Building and running the C peers. As a program, it is one of them on a wire."""

import ctypes
import json
import os
import sys
import tempfile
from pathlib import Path

from dataplane import LateenError
from dataplane.native.toolchain import has_jump_erratum
from dataplane.ports.batch import Batch
from dataplane.ports.dpdk import toolchain

_SOURCES = Path(__file__).with_name("peers")


class Peer:
    """A DPDK program, loaded into this process. DPDK can start only once in each."""

    def __init__(self, name: str, capacity: int, constants: dict[str, int]) -> None:
        options = ["-O3", "-march=native", "-fno-strict-aliasing", "-fno-plt"]
        if has_jump_erratum():
            options.append("-Wa,-mbranches-within-32B-boundaries")
        options += (f"-D{constant}={value}u" for constant, value in constants.items())
        self._library = library = toolchain.load(_SOURCES / f"{name}.c", options)
        cores = os.sched_getaffinity(0)
        with tempfile.TemporaryDirectory() as folder:
            # DPDK makes a directory for itself even when it shares nothing.
            os.environ["RUNTIME_DIRECTORY"] = folder
            if library.peer_start(ctypes.c_int64(capacity)):
                raise LateenError("the DPDK peer could not start; its own message is above")
        os.sched_setaffinity(0, cores)
        self._process = library.peer_process
        self._process.argtypes, self._process.restype = [ctypes.c_int64] * 3, None

    def process(self, batch: Batch) -> None:
        self._process(batch.table.address, batch.count, batch.time_shift)

    def forward(self, core: int, devices: list[str]) -> None:
        os.sched_setaffinity(0, {core})
        self._library.peer_forward(*map(str.encode, devices))


if __name__ == "__main__":
    setup, wiring = map(json.loads, sys.argv[1:])
    Peer(*setup).forward(*wiring)
