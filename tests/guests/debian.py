"""Debian's kernels, an arm64 system and a node's programs, unpacked under build/guests."""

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

    def fill(folder):
        (_arm_system if name == "arm64" else _kernel)(SYSTEMS[name][1], folder)
        run("depmod", "--basedir", folder, release_in(folder))

    return _once(name, fill)


def base_system():
    """One that can stand in for python:3.11-slim."""

    def fill(folder):
        listed = run("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian")
        packages = "--include=python3-venv,ca-certificates"
        # It mounts /proc there.
        command = "unshare", "--mount", "debootstrap", "--variant=minbase", packages, "bookworm"
        run(*command, folder, listed.split()[0])
        shutil.rmtree(folder / "var/cache/apt")

    return _once("base", fill)


def node_programs():
    """Not installed, since their packages would start services on this machine."""

    def fill(folder):
        _extract(["containerd", "runc", "apparmor"], folder)
        run("micromamba", "create", "-yp", folder / "conda", "-c", "conda-forge", "coredns")

    return _once("node", fill)


def _once(name, fill):
    FOLDER.mkdir(parents=True, exist_ok=True)
    folder, partial = FOLDER / name, FOLDER / f"{name}.partial"
    with (FOLDER / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder


def _extract(packages, folder):
    run("apt-get", "download", *packages, cwd=folder)
    for package in folder.glob("*.deb"):
        run("dpkg-deb", "--extract", package, folder)
        package.unlink()


def release_in(folder):
    return next(folder.glob("boot/vmlinuz-*")).name.removeprefix("vmlinuz-")


def _kernel(series, folder):
    pattern = rf"linux-image-{re.escape(series)}\.\d+(?:-\d+|\+deb\d+)-amd64-unsigned"
    names = re.findall(pattern, run("apt-cache", "pkgnames", "linux-image"))
    newest = max(names, key=lambda name: [*map(int, re.findall(r"\d+", name))])
    _extract([newest], folder)
    if (folder / "usr/lib/modules").exists():
        (folder / "lib").symlink_to("usr/lib")


def _arm_system(series, folder):
    options = "--variant=extract", "--architectures=arm64", f"--include={_ARM_PACKAGES}"
    run("mmdebstrap", *options, "--skip=check/qemu", "bookworm", folder)
    (folder / "usr/bin/cc").symlink_to("gcc")
    project = tomllib.loads((_ROOT / "pyproject.toml").read_text())["project"]
    # The bitcode that this machine compiles suits only its own LLVM.
    same = (f"{name}=={metadata.version(name)}" for name in ("llvmlite", "pytest", "hypothesis"))
    wheels = *project["dependencies"], *same
    platforms = (f"--platform=manylinux{tag}_aarch64" for tag in ("2014", "_2_27", "_2_28"))
    packages = folder / "usr/local/lib/python3.11/dist-packages"
    options = "--only-binary=:all:", "--python-version=3.11", f"--target={packages}"
    run(sys.executable, "-m", "pip", "install", *platforms, *options, *wheels)
    # Or each boot would compile them anew, slowly.
    run(sys.executable, "-m", "compileall", "-q", folder / "usr/lib/python3.11")


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


if __name__ == "__main__":
    unpacked(sys.argv[1])
