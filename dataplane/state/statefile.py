"""The file that holds a deployment's state.

It is a header, the arena's entries and registers, and a description in JSON of what lies where.
So any later program can read it, whatever that program's own arena looks like. Version 2 has an
arena for each of several workers, one after another.
"""

import functools
import json
import os
import struct
import zlib
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, Literal, Self

import numpy as np

from dataplane.errors import LateenError
from dataplane.language.layout import round_up
from dataplane.native.arithmetic import STIRRING_FACTOR
from dataplane.native.memory import HUGE_PAGE, Memory
from dataplane.state import arena
from dataplane.state.slots import Column, Rows, SlotFormat, Slots, row_type

STATE_FILE = "flows.state"
MAGIC, VERSION = b"LATEENST", 2
#: The magic, the version, the description's CRC-32, and the sizes of arena and description.
_HEADER = struct.Struct("<8sIIQQ")
#: A whole number of pages on every machine.
ARENA_START = 1 << 16
_STORED_AS = {"exported": "bequest"}
_CHUNK = 1 << 14


class DamagedError(LateenError):
    """The text says what is wrong with the file."""


@dataclass
class StoredTable:
    format: SlotFormat
    #: The offsets of its first slot, and of the word that counts those in use.
    entries: int
    slots_used: int
    size: int
    #: Whether `on_import` builds it from other state.
    is_derived: bool
    #: The rows that the NF's own Python added.
    initial: Rows

    @property
    def count(self) -> int:
        """The offset of the word that counts its entries, which is outside the journal."""
        return self.slots_used - arena.SLOTS_USED + arena.COUNT


@dataclass
class StoredRegister:
    offset: int
    size: int
    count: int
    columns: list[Column]


@dataclass
class Description:
    nf: str
    seed: int
    #: What each stage's `export_state` returned.
    exported: Any
    #: Tells whether the machine has restarted since, and may have lost some of the file's pages.
    boot: str
    journal: int
    journal_size: int
    tables: dict[str, StoredTable]
    #: Only those that packets change.
    registers: dict[str, StoredRegister]
    workers: int = 1
    #: How to join the workers' parts of each table or register. The others are alike in all.
    joins: dict[str, Literal["concatenate", "add", "or"]] = field(default_factory=dict)

    def encoded(self) -> bytes:
        # `asdict` would copy all that is exported, value by value.
        plain = asdict(replace(self, exported=None)) | {"exported": self.exported}
        fields = {_STORED_AS.get(name, name): value for name, value in plain.items()}
        if self.workers == 1:
            del fields["workers"], fields["joins"]
        return json.dumps(fields, default=lambda rows: b64encode(rows).decode()).encode()

    @classmethod
    def decode(cls, text: bytes) -> Self:
        fields = json.loads(text)
        fields |= {name: fields.pop(key) for name, key in _STORED_AS.items()}
        for name, table in fields["tables"].items():
            columns = [Column(*column) for column in table["format"]["columns"]]
            table["format"] = SlotFormat(**table["format"] | {"columns": columns})
            table["initial"] = np.frombuffer(b64decode(table["initial"]), row_type(columns))
            fields["tables"][name] = StoredTable(**table)
        for name, register in fields["registers"].items():
            register["columns"] = [Column(*column) for column in register["columns"]]
            fields["registers"][name] = StoredRegister(**register)
        return cls(**fields)


class State:
    """An arena, seen through its description."""

    def __init__(self, memory: Memory, description: Description) -> None:
        self.memory = memory
        self.description = description
        self.words = np.frombuffer(memory.view, np.uint64)
        #: The first worker's has those of the other workers.
        self.others: Sequence[State] = ()

    @classmethod
    def read(cls, path: Path, *, check: bool = True) -> Self:
        """The state as it was after its last whole packet. The file is left as it is."""
        with path.open("rb") as file:
            head = file.read(_HEADER.size).ljust(_HEADER.size, b"\0")
            magic, version, crc, size, text_size = _HEADER.unpack(head)
            if magic != MAGIC:
                raise DamagedError("it does not begin as a state file does")
            if not 1 <= version <= VERSION:
                raise DamagedError(
                    f"it has format {version}, and this Lateen reads up to {VERSION}"
                )
            if ARENA_START + size + text_size != os.fstat(file.fileno()).st_size:
                raise DamagedError("it is not as long as its header says")
            file.seek(ARENA_START + size)
            text = file.read()
            if zlib.crc32(text) != crc or not text:
                raise DamagedError("its description fails its checksum")
            memory = Memory.of_file(file.fileno(), size, ARENA_START, private=True)
        description = Description.decode(text)
        stride = size // description.workers
        state, *others = (
            cls(memory.part(at, stride), description) for at in range(0, size, stride)
        )
        state.others = others
        for each in (state, *others) if check else ():
            each._undo_last_packet()
            each._check(state.now)
        return state

    def describe_in(self, descriptor: int, ahead: Path | None = None) -> None:
        """Complete the file whose arenas these are. One that is in use is first written `ahead`."""
        workers, text = self.description.workers, self.description.encoded()
        size, version = workers * stride_in_file(self.memory.size, workers), 1 + (workers > 1)
        head = _HEADER.pack(MAGIC, version, zlib.crc32(text), size, len(text))
        if ahead:
            ahead.write_bytes(head + text)
        with os.fdopen(descriptor, "r+b", closefd=False) as file:
            _write_description(file, head, text)
        if ahead:
            ahead.unlink()

    @property
    def now(self) -> int:
        return max(int(each.words[arena.NOW // 8]) for each in (self, *self.others))

    def slots(self, table: StoredTable) -> Slots:
        count, first = int(self.words[table.slots_used // 8]) + 1, table.entries // 8
        return self.words[first : first + count * table.format.words].reshape(count, -1)

    def bytes_of(self, register: StoredRegister) -> memoryview:
        return self.memory.view[register.offset : register.offset + register.size]

    def whole_table(self, name: str) -> Slots:
        """Every worker's slots."""
        table = self.description.tables[name]
        if name not in self.description.joins:
            return self.slots(table)
        return np.concatenate([each.slots(table) for each in (self, *self.others)])

    def whole_register(self, name: str) -> memoryview:
        register = self.description.registers[name]
        if name not in self.description.joins:
            return self.bytes_of(register)
        parts = [
            np.frombuffer(each.bytes_of(register), f"u{register.columns[0].size}")
            for each in (self, *self.others)
        ]
        join = np.add if self.description.joins[name] == "add" else np.bitwise_or
        return memoryview(functools.reduce(join, parts).tobytes())

    def checksum(self) -> int:
        """What the journal's code keeps up to date."""
        total = 0
        for register in self.description.registers.values():
            total += self._sum(register.offset // 8, -(-register.size // 8), 1)
        for table in self.description.tables.values():
            first, count, step = table.entries // 8, len(self.slots(table)), table.format.words
            total += self._sum(table.slots_used // 8, 1, 1) + self._sum(first, count * step, 1)
            if table.format.seen is not None:
                total -= self._sum(first + table.format.seen, count, step)
        return total % (1 << 64)

    def _sum(self, first: int, count: int, step: int) -> int:
        total, end = 0, first + count * step
        for start in range(first, end, _CHUNK * step):
            stop = min(start + _CHUNK * step, end)
            terms = np.arange(8 * start + 1, 8 * stop, 8 * step, dtype=np.uint64)
            terms *= self.words[start:stop:step]
            for _ in range(2):
                terms *= STIRRING_FACTOR
                terms ^= terms >> 32
            total += int(terms.sum())
        return total

    def _undo_last_packet(self) -> None:
        length, first = int(self.words[arena.JOURNAL_LENGTH // 8]), self.description.journal // 8
        if length > self.description.journal_size:
            raise DamagedError("its journal is longer than it can be")
        records = self.words[first : first + 3 * length].reshape(length, 3).tolist()
        for offset, word, checksum in reversed(records):
            if offset >= self.memory.size:
                raise DamagedError("its journal points outside it")
            self.words[offset // 8], self.words[arena.CHECKSUM // 8] = word, checksum

    def _check(self, now: int) -> None:
        for name, table in self.description.tables.items():
            if self.words[table.slots_used // 8] > table.size:
                raise DamagedError(f"`{name}` has more entries than it has room for")
            # The journal leaves these times out, since every packet changes one.
            seen = table.format.seen
            if seen is not None and self.slots(table)[:, seen].max() > now:
                raise DamagedError(f"`{name}` has an entry from the future")
        if self.checksum() != self.words[arena.CHECKSUM // 8] or now > 1 << 62:
            raise DamagedError("its entries fail their checksum")


def finish_describing(path: Path, ahead: Path) -> None:
    """If a process died while it gave the file a new description."""
    with suppress(FileNotFoundError):
        content = ahead.read_bytes().ljust(_HEADER.size, b"\0")
        head, text = content[: _HEADER.size], content[_HEADER.size :]
        if text and _HEADER.unpack(head)[2] == zlib.crc32(text):
            with path.open("r+b") as file:
                _write_description(file, head, text)
        ahead.unlink()


def _write_description(file: BinaryIO, head: bytes, text: bytes) -> None:
    file.seek(ARENA_START + _HEADER.unpack(head)[3])
    file.write(text)
    file.truncate()
    file.seek(0)
    file.write(head)


def create_arenas(descriptor: int, size: int, stored_size: int, workers: int) -> Memory:
    """Each begins in the file, on reserved blocks: a page without one kills the process."""
    stride = stride_in_file(stored_size, workers)
    os.posix_fallocate(descriptor, 0, ARENA_START + workers * stride)
    # A file gets huge pages only where its offsets and their addresses are aligned alike.
    memory = Memory(ARENA_START + workers * size).part(ARENA_START, workers * size)
    for worker in range(workers):
        memory.part(worker * size, stored_size).remap(descriptor, ARENA_START + worker * stride)
    return memory


def move_arenas(arenas: Sequence[Memory], descriptor: int) -> None:
    """Write them over what the file holds, and map the file in their place."""
    former_size, stride = os.fstat(descriptor).st_size, stride_in_file(arenas[0].size, len(arenas))
    try:
        os.posix_fallocate(descriptor, 0, ARENA_START + len(arenas) * stride)
    except OSError:
        os.ftruncate(descriptor, former_size)
        raise
    # Until it is described again, the file reads as damaged, and never as half of each state.
    os.pwrite(descriptor, bytes(_HEADER.size), 0)
    for worker, memory in enumerate(arenas):
        start = ARENA_START + worker * stride
        Memory.of_file(descriptor, memory.size, start).view[:] = memory.view
        memory.remap(descriptor, start)


def stride_in_file(size: int, workers: int) -> int:
    return round_up(size, HUGE_PAGE) if workers > 1 else size


def this_boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
