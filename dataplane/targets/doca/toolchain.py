"""Writing the driver's files, and compiling them: against the SDK, or against the model."""

import ctypes
import logging
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from dataplane.errors import UnsupportedError
from dataplane.native import cache
from dataplane.native.library import environment

log = logging.getLogger("lateen")

_HERE = Path(__file__).parent
_SDK = "doca-common >= 3.3", "doca-flow >= 3.3"
#: Where NVIDIA's packages put their pkg-config files.
_SDK_FOLDERS = "/opt/mellanox/doca/lib", "*/pkgconfig"


def files_of(nf_source: str) -> dict[str, str]:
    """By their paths in a build."""
    driver = {path.name: path for path in (_HERE / "driver").iterdir()}
    model = {str(path.relative_to(_HERE)): path for path in (_HERE / "model").rglob("*.[ch]")}
    return {name: path.read_text() for name, path in sorted((driver | model).items())} | {
        "nf.c": nf_source
    }


def write(files: dict[str, str], folder: Path) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def sdk_flags() -> list[str]:
    folders = [
        os.environ.get("PKG_CONFIG_PATH"),
        *map(str, Path(_SDK_FOLDERS[0]).glob(_SDK_FOLDERS[1])),
    ]
    search = os.environ | {"PKG_CONFIG_PATH": os.pathsep.join(filter(None, folders))}
    command = ["pkg-config", "--cflags", "--libs", *_SDK]
    done = shutil.which(command[0]) and subprocess.run(
        command, capture_output=True, text=True, env=search
    )
    if not done or done.returncode:
        raise UnsupportedError(
            "the DOCA SDK is missing: pkg-config finds no doca-flow of version 3.3 or later. "
            "Install it on the BlueField; a replay needs neither it nor a card."
        )
    return shlex.split(done.stdout)


def load(nf_source: str, *, on_model: bool) -> ctypes.CDLL:
    """Each call gives a copy with variables of its own."""
    files = files_of(nf_source)
    flags = ["-Imodel/include"] if on_model else sdk_flags()
    sources = [name for name in files if name.endswith(".c") and (on_model or "/" not in name)]
    compiler = shlex.split(os.environ.get("CC") or "cc")
    command = [
        *compiler,
        "-std=gnu11",
        "-O1",
        "-shared",
        "-fPIC",
        "-Wl,-Bsymbolic",
        "-DDOCA_ALLOW_EXPERIMENTAL_API",
    ]
    command += [*shlex.split(os.environ.get("CFLAGS", "")), *sources, *flags, "-o", "driver.so"]
    key = cache.key_for(environment(), *command, *files.values())
    with tempfile.TemporaryDirectory() as scratch:
        library = Path(scratch, "driver.so")
        if code := cache.read(key):
            library.write_bytes(code)
        else:
            write(files, library.parent)
            _compile(command, library.parent)
            cache.write(key, library.read_bytes())
        return ctypes.CDLL(str(library))


def _compile(command: list[str], folder: Path) -> None:
    if not shutil.which(command[0]):
        raise UnsupportedError(
            f"the doca target needs a C compiler, and there is no `{command[0]}`. Install gcc."
        )
    log.info("Compiling the DOCA driver; later runs start from the cache.")
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise UnsupportedError(f"the DOCA driver does not compile:\n{done.stderr[:2000]}")
