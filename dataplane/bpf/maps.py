"""BPF maps."""

import errno
import functools
import mmap
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

from dataplane.bpf.syscall import (
    Command,
    Handle,
    address_of,
    bpf,
    object_name,
    packed,
)
from dataplane.errors import LateenError, UnsupportedError
from dataplane.native.fence import fence
from dataplane.native.memory import Memory

# From linux/bpf.h.
_HASH, _ARRAY, _PROG_ARRAY, _PERCPU_ARRAY, _RINGBUF = 1, 2, 3, 6, 27
_MMAPABLE = 1 << 10
#: The verifier follows no pointer further than this into a map's value.
LARGEST_BLOCK = (1 << 29) - 1
_BATCH = 4096
#: Version 0.1's name for its `Jumps`, whose programs take only frames that lie in one buffer.
WITHOUT_FRAGS = "stations"


class Map(Handle):
    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor)
        self.key_size, self.value_size, self.size = self._info("8x3I")

    @classmethod
    def _create(cls, name: str, *shape: int, flags: int = 0) -> Self:
        try:
            return cls(bpf(Command.MAP_CREATE, packed("5I8x16s", *shape, flags, object_name(name))))
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise UnsupportedError("this kernel lacks BPF maps of Linux 5.8") from None
            if error.errno == errno.E2BIG and cls is Block:
                raise UnsupportedError("a BPF value of over 4 MiB needs Linux 6.0") from None
            raise LateenError(f"cannot make the BPF map `{name}`: {error.strerror}") from None

    def _element(self, command: Command, key: bytes, value: bytearray | None = None) -> None:
        held = bytearray(key)
        place = address_of(value) if value else 0
        bpf(command, packed("I4xQQ8x", self.descriptor, address_of(held), place))


class Block(Map):
    """An array of one value, which programs address directly and this process maps."""

    @classmethod
    def create(cls, name: str, size: int) -> Self:
        return cls._create(name, _ARRAY, 4, size, 1, flags=_MMAPABLE)

    @functools.cached_property
    def memory(self) -> Memory:
        return Memory.of_file(self.descriptor, self.value_size)


class PerCpu(Map):
    """Some words that each CPU has to itself."""

    @classmethod
    def create(cls, name: str, words: int) -> Self:
        return cls._create(name, _PERCPU_ARRAY, 4, 8 * words, 1)

    def totals(self) -> list[int]:
        values, count = bytearray(self.value_size * _possible_cpus()), self.value_size // 8
        self._element(Command.MAP_LOOKUP_ELEM, bytes(4), values)
        words = memoryview(values).cast("Q")
        return [sum(words[place::count]) for place in range(count)]


class Hashed(Map):
    @classmethod
    def create(cls, name: str, key_size: int, value_size: int, size: int) -> Self:
        return cls._create(name, _HASH, key_size, value_size, size)

    def batches(self, *, delete: bool = False) -> Iterator[tuple[bytearray, bytearray]]:
        """Keys one after another, and their values likewise."""
        command = Command.MAP_LOOKUP_AND_DELETE_BATCH if delete else Command.MAP_LOOKUP_BATCH
        cursor, previous, is_last = bytearray(8), 0, False
        while not is_last:
            keys, values = bytearray(_BATCH * self.key_size), bytearray(_BATCH * self.value_size)
            places = map(address_of, (cursor, keys, values))
            request = packed("4Q2I16x", previous, *places, _BATCH, self.descriptor)
            try:
                bpf(command, request)
            except FileNotFoundError:
                is_last = True
            count, previous = memoryview(request).cast("I")[8], address_of(cursor)
            yield keys[: count * self.key_size], values[: count * self.value_size]

    def put(self, key: bytes, value: bytes) -> None:
        self._element(Command.MAP_UPDATE_ELEM, key, bytearray(value))

    def delete(self, key: bytes) -> None:
        with suppress(FileNotFoundError):
            self._element(Command.MAP_DELETE_ELEM, key)


class Jumps(Map):
    """Programs that other programs go on to. Replacing one is atomic."""

    @classmethod
    def create(cls, name: str, size: int) -> Self:
        return cls._create(name, _PROG_ARRAY, 4, 4, size)

    @property
    def takes_frags(self) -> bool:
        """Its XDP programs must agree on that. The kernel does not tell, so its name does."""
        return bool(self._info("24x16s")[0].rstrip(b"\0") != object_name(WITHOUT_FRAGS))

    def __setitem__(self, place: int, program: Handle) -> None:
        key = bytes(packed("I", place))
        self._element(Command.MAP_UPDATE_ELEM, key, packed("I", program.descriptor))

    def __delitem__(self, place: int) -> None:
        with suppress(FileNotFoundError):
            self._element(Command.MAP_DELETE_ELEM, bytes(packed("I", place)))

    def __contains__(self, place: int) -> bool:
        try:
            self._element(Command.MAP_LOOKUP_ELEM, bytes(packed("I", place)), bytearray(4))
        except FileNotFoundError:
            return False
        return True


class Ring(Map):
    """Records that programs write, and this process reads."""

    _IS_BUSY, _HEADER = 1 << 31, 8

    @classmethod
    def create(cls, name: str, size: int) -> Self:
        return cls._create(name, _RINGBUF, 0, 0, size)

    def take(self, most: int) -> list[bytes]:
        read, shared = self._pages
        position, end = read[0], shared[:8].cast("Q")[0]
        records: list[bytes] = []
        fence()
        while position < end and len(records) < most:
            # The kernel maps the data twice over, so a record never wraps.
            start = mmap.PAGESIZE + position % self.size + self._HEADER
            length = shared[start - self._HEADER : start].cast("I")[0]
            if length & self._IS_BUSY:
                break
            fence()
            records.append(bytes(shared[start : start + length]))
            position += self._HEADER + (length + 7 & -8)
        fence()
        read[0] = position
        return records

    @functools.cached_property
    def _pages(self) -> tuple[memoryview, memoryview]:
        page = mmap.PAGESIZE
        shared = mmap.mmap(self.descriptor, page + 2 * self.size, prot=mmap.PROT_READ, offset=page)
        return memoryview(mmap.mmap(self.descriptor, page)).cast("Q"), memoryview(shared)


@functools.cache
def _possible_cpus() -> int:
    spans = Path("/sys/devices/system/cpu/possible").read_text()
    return sum(int(b or a) - int(a) + 1 for a, b in re.findall(r"(\d+)(?:-(\d+))?", spans))
