"""Building and running the C peers."""

import ctypes
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from dataplane import LateenError
from dataplane.native.library import has_jump_erratum
from dataplane.ports.batch import Batch

_SOURCES = Path(__file__).with_name("peers")
_INSTALL = "On Debian: apt-get install gcc pkg-config libdpdk-dev"


def version() -> str:
    """DPDK's version, or an error that says what to install."""
    if shutil.which("cc") and shutil.which("pkg-config"):
        found = _pkg_config("--modversion")
        if found.returncode == 0:
            return found.stdout.strip()
    raise LateenError(f"this benchmark's peer needs a C compiler and DPDK. {_INSTALL}")


class Peer:
    """A DPDK program, loaded into this process. DPDK can start only once in each."""

    def __init__(self, name: str, capacity: int, constants: dict[str, int]) -> None:
        flags = shlex.split(_pkg_config("--cflags", "--libs").stdout)
        with tempfile.TemporaryDirectory() as folder:
            built = Path(folder, f"{name}.so")
            command = ["cc", "-shared", "-fPIC", str(_SOURCES / f"{name}.c"), "-o", str(built)]
            tuning = ["-O3", "-march=native", "-fno-strict-aliasing", "-fno-plt"]
            if has_jump_erratum():
                tuning.append("-Wa,-mbranches-within-32B-boundaries")
            flags += (f"-D{constant}={value}u" for constant, value in constants.items())
            subprocess.run([*command, *flags, *tuning], check=True)
            library = ctypes.CDLL(str(built))
            cores = os.sched_getaffinity(0)
            # DPDK makes a directory for itself even when it shares nothing.
            os.environ["RUNTIME_DIRECTORY"] = folder
            if library.peer_start(ctypes.c_int64(capacity)):
                raise LateenError("the DPDK peer could not start; its own message is above")
            os.sched_setaffinity(0, cores)
        self._process = library.peer_process
        self._process.argtypes, self._process.restype = [ctypes.c_int64] * 3, None

    def process(self, batch: Batch) -> None:
        self._process(batch.table.address, batch.count, batch.time_shift)


def _pkg_config(*options: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["pkg-config", *options, "libdpdk"], capture_output=True, text=True)
