"""Debian's kernels, and an arm64 system, unpacked under build/guests. It needs no other package."""

import fcntl
import re
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

_ROOT = Path(__file__).parents[2]
FOLDER = (_ROOT / "build" / "guests").resolve()
#: By a guest's name: its architecture, and its kernel's series.
SYSTEMS = {"6.1": ("amd64", "6.1"), "6.12": ("amd64", "6.12"), "arm64": ("arm64", "6.1")}
_ARM_PACKAGES = "linux-image-arm64 busybox-static python3 kmod util-linux libstdc++6 gcc libc6-dev"


def unpacked(name):
    """The folder that has its /boot and its modules, and for arm64 all the rest."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    folder, partial = FOLDER / name, FOLDER / f"{name}.partial"
    with (FOLDER / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            (_arm_system if name == "arm64" else _kernel)(SYSTEMS[name][1], partial)
            _run("depmod", "--basedir", partial, release_in(partial))
            partial.rename(folder)
    return folder


def release_in(folder):
    return next(folder.glob("boot/vmlinuz-*")).name.removeprefix("vmlinuz-")


def _kernel(series, folder):
    pattern = rf"linux-image-{re.escape(series)}\.\d+(?:-\d+|\+deb\d+)-amd64-unsigned"
    names = re.findall(pattern, _run("apt-cache", "pkgnames", "linux-image"))
    newest = max(names, key=lambda name: [*map(int, re.findall(r"\d+", name))])
    _run("apt-get", "download", newest, cwd=folder)
    _run("dpkg-deb", "--extract", package := next(folder.glob("*.deb")), folder)
    package.unlink()
    if (folder / "usr/lib/modules").exists():
        (folder / "lib").symlink_to("usr/lib")


def _arm_system(series, folder):
    options = "--variant=extract", "--architectures=arm64", f"--include={_ARM_PACKAGES}"
    _run("mmdebstrap", *options, "--skip=check/qemu", "bookworm", folder)
    (folder / "usr/bin/cc").symlink_to("gcc")
    project = tomllib.loads((_ROOT / "pyproject.toml").read_text())["project"]
    # The bitcode that this machine compiles suits only its own LLVM.
    same = (f"{name}=={metadata.version(name)}" for name in ("llvmlite", "pytest", "hypothesis"))
    wheels = *project["dependencies"], *same
    platforms = (f"--platform=manylinux{tag}_aarch64" for tag in ("2014", "_2_27", "_2_28"))
    packages = folder / "usr/local/lib/python3.11/dist-packages"
    options = "--only-binary=:all:", "--python-version=3.11", f"--target={packages}"
    _run(sys.executable, "-m", "pip", "install", *platforms, *options, *wheels)
    # Or each boot would compile them anew, slowly.
    _run(sys.executable, "-m", "compileall", "-q", folder / "usr/lib/python3.11")


def _run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


if __name__ == "__main__":
    unpacked(sys.argv[1])
