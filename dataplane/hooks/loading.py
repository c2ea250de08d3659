"""A hook in the kernel: its maps, and reading them."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dataplane.bpf.maps import Block, Hashed, Map, PerCpu, Ring
from dataplane.bpf.programs import Kind, Program
from dataplane.hooks import layout
from dataplane.language.bits import MILLISECOND
from dataplane.language.state.entries import FOREVER
from dataplane.state.slots import SlotFormat, Slots


@dataclass
class TableImage:
    format: SlotFormat
    key_words: int
    size: int
    initial: Slots


@dataclass
class HookImage:
    name: str
    code: dict[Kind, bytes]
    memory_size: int
    #: What the registers start with, by offset.
    initial: dict[int, bytes]
    tables: list[TableImage]

    @property
    def size(self) -> int:
        """Roughly: the kernel adds about 64 bytes to each entry."""
        entries = (t.size * (8 * (t.format.words + t.key_words) + 64) for t in self.tables)
        return self.memory_size + layout.RING_SIZE + sum(entries)


class Sample(NamedTuple):
    time: int
    length: int
    reason: int
    is_outgoing: int
    frame: bytes


class LoadedHook:
    def __init__(self, image: HookImage) -> None:
        self.image = image
        block = Block.create("hook", image.memory_size)
        self.memory, self._words = block.memory.view, block.memory.view.cast("Q")
        for offset, content in image.initial.items():
            self.memory[offset : offset + len(content)] = content
        self._words[layout.CLOCK_OFFSET // 8] = time.time_ns() - time.monotonic_ns()
        self._ring = Ring.create("samples", layout.RING_SIZE)
        self._tables = list(map(_create_table, image.tables))
        self._maps: dict[str, Map] = {f"table{n}": table for n, table in enumerate(self._tables)}
        scratch = PerCpu.create("scratch", layout.SCRATCH_WORDS)
        self._maps |= {"memory": block, "samples": self._ring, "scratch": scratch}

    def program(
        self, kind: Kind, maps: dict[str, Map], *, place: int = 0, is_outgoing: bool = False
    ) -> Program:
        post = Block.create("post", layout.POST_SIZE)
        words = post.memory.view.cast("Q")
        words[layout.PLACE // 8], words[layout.IS_OUTGOING // 8] = place, is_outgoing
        return Program.load(
            self.image.name, self.image.code[kind], self._maps | maps | {"post": post}, kind
        )

    def count(self, field: int) -> int:
        return self._words[field // 8]

    def set_captured(self, is_captured: bool) -> None:
        self._words[layout.IS_CAPTURED // 8] = is_captured

    def samples(self, most: int) -> list[Sample]:
        start = layout.SAMPLE.size
        return [
            Sample._make((*layout.SAMPLE.unpack_from(r), r[start:])) for r in self._ring.take(most)
        ]

    def slots(self, table: int) -> Slots:
        values = bytearray().join(values for _, values in self._tables[table].batches())
        return np.frombuffer(values, np.uint64).reshape(-1, self.image.tables[table].format.words)

    def expire(self) -> None:
        now = time.monotonic_ns() + self._words[layout.CLOCK_OFFSET // 8]
        for number, table in enumerate(self.image.tables):
            if table.format.seen is not None:
                slots = self.slots(number)
                idle = table.format.idle_times(slots).astype(np.uint64)
                is_due = (idle != FOREVER) & (
                    slots[:, table.format.seen] + idle * MILLISECOND < now
                )
                for key in slots[is_due, : table.key_words]:
                    self._tables[number].delete(key.tobytes())


def _create_table(image: TableImage) -> Hashed:
    table = Hashed.create("table", 8 * image.key_words, 8 * image.format.words, image.size)
    for slot in image.initial:
        table.put(slot[: image.key_words].tobytes(), slot.tobytes())
    return table
