"""The `bpf` system call, and the kernel objects that it gives descriptors for."""

import ctypes
import errno
import os
import platform
import struct
from enum import IntEnum
from pathlib import Path
from typing import Any, Self

from dataplane.errors import UnsupportedError

#: Every architecture since x86-64 shares one table of system calls.
NUMBER = 321 if platform.machine() == "x86_64" else 280
_LIBC = ctypes.CDLL(None, use_errno=True)
_CAPABILITIES = {"CAP_BPF": 39, "CAP_PERFMON": 38, "CAP_NET_ADMIN": 12}
_CAP_SYS_ADMIN = 21


class Command(IntEnum):
    """From linux/bpf.h."""

    MAP_CREATE = 0
    MAP_LOOKUP_ELEM = 1
    MAP_UPDATE_ELEM = 2
    MAP_DELETE_ELEM = 3
    PROG_LOAD = 5
    OBJ_PIN = 6
    OBJ_GET = 7
    PROG_TEST_RUN = 10
    OBJ_GET_INFO_BY_FD = 15
    MAP_LOOKUP_BATCH = 24
    MAP_LOOKUP_AND_DELETE_BATCH = 25
    LINK_CREATE = 28
    LINK_DETACH = 34


def bpf(command: Command, attributes: bytearray) -> int:
    """The kernel may write to the attributes, also when it fails."""
    arguments = NUMBER, command, address_of(attributes), len(attributes)
    result: int = _LIBC.syscall(*map(ctypes.c_long, arguments))
    if result >= 0:
        return result
    code = ctypes.get_errno()
    if code == errno.ENOSYS:
        raise UnsupportedError("this kernel was built without BPF (CONFIG_BPF_SYSCALL)")
    if code == errno.EPERM:
        check_privileges()
        raise UnsupportedError(
            "BPF is forbidden here. It needs CAP_BPF outside any user namespace, "
            "and a seccomp or lockdown policy that allows it."
        )
    raise OSError(code, os.strerror(code))


def check_privileges() -> None:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    held = int(status["CapEff"], 16)
    missing = [name for name, bit in _CAPABILITIES.items() if not held >> bit & 1]
    if missing and not held >> _CAP_SYS_ADMIN & 1:
        raise UnsupportedError(
            f"BPF needs capabilities that this process lacks: {', '.join(missing)}. "
            "Run it as root, or use the soft target."
        )


def packed(layout: str, *fields: Any) -> bytearray:
    return bytearray(struct.pack(f"={layout}", *fields))


def address_of(buffer: bytearray) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


def object_name(name: str) -> bytes:
    """As `bpftool` will show it."""
    return "".join(char for char in f"lateen_{name}" if char.isalnum() or char == "_").encode(
        "ascii", "ignore"
    )[:15]


class Handle:
    """A map, program or link. It lasts while a handle, a pin or a program refers to it."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def __del__(self) -> None:
        os.close(self.descriptor)

    @classmethod
    def pinned_at(cls, path: Path) -> Self | None:
        name = bytearray(bytes(path) + b"\0")
        try:
            return cls(bpf(Command.OBJ_GET, packed("Q8x", address_of(name))))
        except FileNotFoundError:
            return None

    def pin(self, path: Path) -> None:
        """In place of whatever is pinned there."""
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        staged = path.with_name(f"{path.name}-staged")
        staged.unlink(missing_ok=True)
        name = bytearray(bytes(staged) + b"\0")
        bpf(Command.OBJ_PIN, packed("QI4x", address_of(name), self.descriptor))
        staged.replace(path)

    def _info(self, layout: str) -> tuple[Any, ...]:
        info = bytearray(struct.calcsize(f"={layout}"))
        bpf(Command.OBJ_GET_INFO_BY_FD, packed("IIQ", self.descriptor, len(info), address_of(info)))
        return struct.unpack(f"={layout}", info)
