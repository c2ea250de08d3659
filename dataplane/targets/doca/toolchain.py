"""Compiling an NF's resolvers, and the driver: against the SDK, or against the model."""

import ctypes
import logging
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from dataplane.errors import UnsupportedError
from dataplane.native import cache
from dataplane.ports.dpdk import toolchain as dpdk

log = logging.getLogger("lateen")

_HERE = Path(__file__).parent
_SDK, _OLDEST = ("doca-common", "doca-flow", "doca-dpdk-bridge"), "3.3"
#: These are linked with each NF, and these need DPDK.
_NF_SOURCES, _LIVE_SOURCES = ("nf.c", "resolver.c"), ("queues.c", "model/interfaces.c")
_FLAGS = "-std=gnu11 -O1 -shared -fPIC -Wl,-Bsymbolic -pthread".split()
_EXPERIMENTAL = "-DDOCA_ALLOW_EXPERIMENTAL_API", "-DALLOW_EXPERIMENTAL_API"


def driver_files() -> dict[str, str]:
    """By their paths in a build."""
    driver = {path.name: path for path in (_HERE / "driver").iterdir()}
    model = {str(path.relative_to(_HERE)): path for path in (_HERE / "model").rglob("*.[ch]")}
    return {name: path.read_text() for name, path in sorted((driver | model).items())}


def sdk_flags() -> list[str]:
    if flags := dpdk.pkg_config("--cflags", "--libs", *(f"{name} >= {_OLDEST}" for name in _SDK)):
        return shlex.split(flags)
    if found := dpdk.pkg_config("--modversion", "doca-flow"):
        raise UnsupportedError(
            f"the DOCA SDK is {found}, or lacks its DPDK bridge. Install a BlueField bundle of "
            f"{_OLDEST} or later from the host: sudo bfb-install --rshim rshim0 --bfb FILE.bfb"
        )
    raise UnsupportedError(
        "the DOCA SDK is missing: pkg-config finds no doca-flow. On the BlueField, run: "
        "sudo apt-get install doca-devel. A replay needs neither it nor a card."
    )


def load_nf(source: str) -> ctypes.CDLL:
    own = {name: text for name, text in driver_files().items() if "/" not in name}
    return _load("the NF's resolvers", own | {"nf.c": source}, [*_NF_SOURCES])


def load_driver(*, on_model: bool, is_live: bool) -> ctypes.CDLL:
    """Each call gives a copy with variables of its own."""
    files = driver_files()
    left_out = *_NF_SOURCES, *(() if is_live else _LIVE_SOURCES)
    sources = [name for name in files if name.endswith(".c") and name not in left_out]
    if on_model:
        arguments = [*sources, "-Imodel/include", *["-lrte_net_ring"] * is_live]
    else:
        arguments = [*(name for name in sources if "/" not in name), *sdk_flags()]
    if is_live:
        # The versions are there for the cache's sake.
        versions = dpdk.version(), dpdk.pkg_config("--modversion", "doca-flow")
        arguments += *dpdk.compiler_flags(), f"-DVERSIONS={','.join(versions)}"
    return _load("the DOCA driver", files, arguments)


def _load(title: str, files: dict[str, str], arguments: list[str]) -> ctypes.CDLL:
    command = [*shlex.split(os.environ.get("CC") or "cc"), *_FLAGS, *_EXPERIMENTAL]
    command += *shlex.split(os.environ.get("CFLAGS", "")), *arguments, "-o", "built.so"
    key = cache.key_for(platform.machine(), *command, *files.values())
    with tempfile.TemporaryDirectory() as scratch:
        library = Path(scratch, "built.so")
        if code := cache.read(key):
            library.write_bytes(code)
        else:
            log.info("Compiling %s; later runs start from the cache.", title)
            _compile(command, files, library.parent)
            cache.write(key, library.read_bytes())
        return ctypes.CDLL(str(library))


def _compile(command: list[str], files: dict[str, str], folder: Path) -> None:
    if not shutil.which(command[0]):
        raise UnsupportedError(
            f"the doca target needs a C compiler, and there is no `{command[0]}`. Install gcc."
        )
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise UnsupportedError(f"the DOCA driver does not compile:\n{done.stderr[:2000]}")
