"""The file that holds a deployment's state.

It is a header, the arena, and a description in JSON of what lies where. So any later program can
read it, whatever that program's own arena looks like.
"""

import json
import os
import struct
import zlib
from base64 import b64decode, b64encode
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from dataplane.errors import LateenError
from dataplane.native.arithmetic import STIRRING_FACTOR
from dataplane.native.memory import Memory
from dataplane.state import arena
from dataplane.state.slots import Column, Rows, SlotFormat, Slots, row_type

STATE_FILE = "flows.state"
MAGIC, VERSION = b"LATEENST", 1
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

    def encoded(self) -> bytes:
        fields = {_STORED_AS.get(name, name): value for name, value in asdict(self).items()}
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

    @classmethod
    def read(cls, path: Path, *, check: bool = True) -> Self:
        """The state as it was after its last whole packet. The file is left as it is."""
        with path.open("rb") as file:
            head = file.read(_HEADER.size).ljust(_HEADER.size, b"\0")
            magic, version, crc, size, text_size = _HEADER.unpack(head)
            if magic != MAGIC:
                raise DamagedError("it does not begin as a state file does")
            if version != VERSION:
                raise DamagedError(f"it has format {version}, and this Lateen reads {VERSION}")
            if ARENA_START + size + text_size != os.fstat(file.fileno()).st_size:
                raise DamagedError("it is not as long as its header says")
            file.seek(ARENA_START + size)
            text = file.read()
            if zlib.crc32(text) != crc or not text:
                raise DamagedError("its description fails its checksum")
            memory = Memory.of_file(file.fileno(), size, ARENA_START, private=True)
        state = cls(memory, Description.decode(text))
        if check:
            state._undo_last_packet()
            state._check()
        return state

    def describe_in(self, descriptor: int) -> None:
        """Complete the file whose arena this is."""
        text, size = self.description.encoded(), self.memory.size
        with os.fdopen(descriptor, "r+b", closefd=False) as file:
            file.seek(ARENA_START + size)
            file.write(text)
            file.truncate()
            file.seek(0)
            file.write(_HEADER.pack(MAGIC, VERSION, zlib.crc32(text), size, len(text)))

    @property
    def now(self) -> int:
        return int(self.words[arena.NOW // 8])

    def slots(self, table: StoredTable) -> Slots:
        count, first = int(self.words[table.slots_used // 8]) + 1, table.entries // 8
        return self.words[first : first + count * table.format.words].reshape(count, -1)

    def bytes_of(self, register: StoredRegister) -> memoryview:
        return self.memory.view[register.offset : register.offset + register.size]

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

    def _check(self) -> None:
        for name, table in self.description.tables.items():
            if self.words[table.slots_used // 8] > table.size:
                raise DamagedError(f"`{name}` has more entries than it has room for")
            # The journal leaves these times out, since every packet changes one.
            seen = table.format.seen
            if seen is not None and self.slots(table)[:, seen].max() > self.now:
                raise DamagedError(f"`{name}` has an entry from the future")
        if self.checksum() != self.words[arena.CHECKSUM // 8] or self.now > 1 << 62:
            raise DamagedError("its entries fail their checksum")


def create_arena(descriptor: int, size: int) -> Memory:
    """With its blocks on disk reserved: a mapped page that finds none kills the process."""
    os.posix_fallocate(descriptor, 0, ARENA_START + size)
    return Memory.of_file(descriptor, size, ARENA_START)


def move_arena(memory: Memory, descriptor: int) -> None:
    """Write it over what the file holds, and map the file in its place."""
    former_size = os.fstat(descriptor).st_size
    try:
        os.posix_fallocate(descriptor, 0, ARENA_START + memory.size)
    except OSError:
        os.ftruncate(descriptor, former_size)
        raise
    # Until it is described again, the file reads as damaged, and never as half of each state.
    os.pwrite(descriptor, bytes(_HEADER.size), 0)
    Memory.of_file(descriptor, memory.size, ARENA_START).view[:] = memory.view
    memory.remap(descriptor, ARENA_START)


def this_boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
