"""Memory that native code and Python share."""

import ctypes
import mmap
import os
from contextlib import suppress
from copy import copy
from typing import Self

from dataplane.errors import LateenError

HUGE_PAGE = 2 << 20
_MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000


class Memory:
    """Zeroed bytes at a fixed address. Pages cost nothing until they are touched."""

    def __init__(self, size: int, *, is_sparse: bool = False) -> None:
        """If it `is_sparse`, huge pages would take longer to clear than they could save."""
        alignment = HUGE_PAGE if size >= HUGE_PAGE // 4 and not is_sparse else mmap.PAGESIZE
        flags = mmap.MAP_PRIVATE | _MAP_NORESERVE * is_sparse
        try:
            self._map = mmap.mmap(-1, size + 2 * alignment, flags=flags)
        except OSError as error:
            raise LateenError(
                f"cannot get {size >> 20:,} MiB of memory: {error.strerror}"
            ) from None
        if alignment == HUGE_PAGE:
            # Only a hint, which kernels without transparent huge pages refuse.
            with suppress(OSError, AttributeError):
                self._map.madvise(mmap.MADV_HUGEPAGE)
        mapped = ctypes.addressof(ctypes.c_char.from_buffer(self._map))
        skip = -mapped % alignment
        self.size = size
        self.address = mapped + skip
        self.view = memoryview(self._map)[skip : skip + size]

    @classmethod
    def of_file(cls, descriptor: int, size: int, offset: int = 0, *, private: bool = False) -> Self:
        """Part of a file. What is written to it reaches the file, unless it is `private`."""
        memory = cls.__new__(cls)
        access = mmap.ACCESS_COPY if private else mmap.ACCESS_WRITE
        memory._map = mmap.mmap(descriptor, size, access=access, offset=offset)
        memory.size, memory.view = size, memoryview(memory._map)
        memory.address = ctypes.addressof(ctypes.c_char.from_buffer(memory._map))
        return memory

    def remap(self, descriptor: int, offset: int) -> None:
        """Have a file's bytes at the same address, in place of these."""
        libc = ctypes.CDLL(None, use_errno=True)
        remap = libc.mmap
        remap.restype, remap.argtypes = ctypes.c_long, [ctypes.c_long] * 6
        access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | _MAP_FIXED
        if remap(self.address, self.size, access, flags, descriptor, offset) != self.address:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        if self.size >= HUGE_PAGE:
            # Only a hint, for file systems with large folios.
            libc.madvise(ctypes.c_long(self.address), ctypes.c_long(self.size), mmap.MADV_HUGEPAGE)

    def claim(self) -> None:
        """Touch every page now, so that no packet has to wait for one."""
        pages = self.view[:: mmap.PAGESIZE]
        pages[:] = bytes(pages)

    def part(self, start: int, size: int) -> Self:
        """Some of the same bytes."""
        part = copy(self)
        part.size, part.address = size, self.address + start
        part.view = self.view[start : start + size]
        return part
