"""Network namespaces. Each call moves this thread alone."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

OWN = Path("/proc/thread-self/ns/net")
_CLONE_NEWNET = 0x40000000
_LIBC = ctypes.CDLL(None, use_errno=True)


def move_to(descriptor: int) -> None:
    _check(_LIBC.setns(descriptor, _CLONE_NEWNET))


def move_to_new() -> None:
    _check(_LIBC.unshare(_CLONE_NEWNET))


@contextmanager
def coming_back() -> Iterator[None]:
    with OWN.open() as home:
        try:
            yield
        finally:
            if not os.path.samestat(os.fstat(home.fileno()), OWN.stat()):
                move_to(home.fileno())


@contextmanager
def entered(namespace: Path) -> Iterator[None]:
    with coming_back(), namespace.open() as file:
        move_to(file.fileno())
        yield


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
