"""Compiling C against the machine's own DPDK."""

import ctypes
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from dataplane.errors import UnsupportedError
from dataplane.native import cache
from dataplane.native.environment import environment

_HERE = Path(__file__).parent
_OLDEST = "libdpdk >= 22.11"
_NVIDIA, _NVIDIA_FOLDERS = Path("/opt/mellanox"), "d*/lib/*/pkgconfig"
_INSTALL = "On Debian: sudo apt-get install gcc pkg-config libdpdk-dev"


def version() -> str:
    """DPDK's, or an error that says what to install."""
    if shutil.which("cc") and (found := pkg_config("--modversion", _OLDEST)):
        return found
    raise UnsupportedError(f"this needs DPDK 22.11 or later, and a C compiler. {_INSTALL}")


def compiler_flags() -> list[str]:
    return [*shlex.split(pkg_config("--cflags", "--libs", _OLDEST)), f"-I{_HERE}"]


def pkg_config(*arguments: str) -> str:
    """Its answer, or nothing. It finds NVIDIA's DOCA and DPDK too, before the system's."""
    folders = [os.environ.get("PKG_CONFIG_PATH"), *sorted(map(str, _NVIDIA.glob(_NVIDIA_FOLDERS)))]
    search = os.environ | {"PKG_CONFIG_PATH": os.pathsep.join(filter(None, folders))}
    if not shutil.which("pkg-config"):
        return ""
    done = subprocess.run(["pkg-config", *arguments], capture_output=True, text=True, env=search)
    return "" if done.returncode else done.stdout.strip()


def load(source: Path, options: Sequence[str] = ("-O2",)) -> ctypes.CDLL:
    """It may include the headers beside it, and those beside this file."""
    found, flags = version(), [*compiler_flags(), *options]
    headers = sorted({*source.parent.glob("*.h"), *_HERE.glob("*.h")})
    texts = (path.read_bytes() for path in (source, *headers))
    key = cache.key_for(found, environment(), *flags, *texts)
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, f"{source.stem}.so")
        if code := cache.read(key):
            built.write_bytes(code)
        else:
            command = ["cc", "-shared", "-fPIC", str(source), "-o", str(built), *flags]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                problem = done.stderr[:2000]
                raise UnsupportedError(f"{source.name} does not suit DPDK {found}:\n{problem}")
            cache.write(key, built.read_bytes())
        return ctypes.CDLL(str(built))
