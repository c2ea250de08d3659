"""Where BPF objects are pinned, so that they outlast the daemon."""

import ctypes
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, unquote

from dataplane.bpf.syscall import Handle, check_privileges
from dataplane.errors import UnsupportedError

Pinned = TypeVar("Pinned", bound=Handle)

MOUNT = Path("/sys/fs/bpf")


class Pins:
    """One daemon's, which is known by its state directory."""

    def __init__(self, state_directory: Path) -> None:
        digest = hashlib.sha256(bytes(state_directory.resolve())).hexdigest()
        self.root = MOUNT / "lateen" / digest[:16]

    @classmethod
    def of_home(cls, home: Path) -> "Pins":
        """Those of the daemon that has a deployment in this folder."""
        return cls(home.parents[1])

    def prepare(self) -> None:
        check_privileges()
        if not MOUNT.is_mount() and ctypes.CDLL(None).mount(b"bpf", bytes(MOUNT), b"bpf", 0, None):
            raise UnsupportedError(
                f"BPF's file system is not mounted. Mount it with: mount -t bpf bpf {MOUNT}"
            )
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise UnsupportedError(f"cannot pin in {self.root.parent}: {error.strerror}") from None

    def of_deployment(self, name: str) -> Path:
        return self.root / "deployments" / _escaped(name)

    def of_interface(self, name: str) -> Path:
        return self.root / "interfaces" / _escaped(name)

    def deployments(self) -> list[str]:
        return _names_in(self.root / "deployments")

    def interfaces(self) -> list[str]:
        return _names_in(self.root / "interfaces")

    def ports_of(self, deployment: str) -> list[str]:
        """The interfaces that have this deployment's program."""
        return _names_in(self.of_deployment(deployment) / "ports")

    def port_note(self, deployment: str, interface: str) -> Path:
        return self.of_deployment(deployment) / "ports" / _escaped(interface)

    def clear(self) -> None:
        """Whatever only a pin was keeping is detached and freed."""
        shutil.rmtree(self.root, ignore_errors=True)


def pinned_or_new(path: Path, kind: type[Pinned], create: Callable[[], Pinned]) -> Pinned:
    if (handle := kind.pinned_at(path)) is None:
        (handle := create()).pin(path)
    return handle


def _escaped(name: str) -> str:
    """The file system allows no dots."""
    return quote(name, safe="").replace(".", "%2E")


def _names_in(folder: Path) -> list[str]:
    return sorted(map(unquote, os.listdir(folder))) if os.access(folder, os.R_OK) else []  # noqa: PTH208
