"""A standby's copy of another deployment's state: a state file that pieces keep up to date."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from dataplane.errors import LateenError
from dataplane.native.memory import Memory
from dataplane.state import arena
from dataplane.state.statefile import (
    ARENA_START,
    DamagedError,
    Description,
    State,
    stride_in_file,
    this_boot,
)

MIRROR_FILE = "standby.state"
#: It has no journal and no checksum. This word is 1 while a piece is half written.
_IS_TORN = arena.JOURNAL_LENGTH // 8


class Mirror:
    def __init__(self, path: Path, arena_size: int, description: Description) -> None:
        self.path, stride = path, stride_in_file(arena_size, description.workers)
        with path.open("r+b") as file:
            # On reserved blocks: a page without one kills the process.
            os.posix_fallocate(file.fileno(), 0, ARENA_START + description.workers * stride)
            size = description.workers * stride
            memory = Memory(ARENA_START + size).part(ARENA_START, size)
            memory.remap(file.fileno(), ARENA_START)
        self._words = np.frombuffer(memory.view, np.uint64)
        self.state, *self.state.others = (
            State(memory.part(worker * stride, arena_size), description)
            for worker in range(description.workers)
        )

    @classmethod
    def create(cls, path: Path, arena_size: int, description: bytes) -> Self:
        path.unlink(missing_ok=True)
        path.touch()
        mirror = cls(path, arena_size, Description.decode(description))
        mirror.describe(description)
        return mirror

    @classmethod
    def open(cls, path: Path) -> Self | None:
        """One that is sound. The machine may have lost pages of it if it has restarted."""
        try:
            found = State.read(path, check=False)
        except (DamagedError, FileNotFoundError):
            return None
        if found.description.boot != this_boot() or found.words[_IS_TORN]:
            return None
        return cls(path, found.memory.size, found.description)

    def describe(self, encoded: bytes) -> None:
        description = replace(Description.decode(encoded), boot=this_boot())
        for part in (self.state, *self.state.others):
            part.description = description
        with self.path.open("r+b") as file:
            self.state.describe_in(file.fileno())

    def apply(self, runs: bytes, content: bytes) -> None:
        starts, counts = np.frombuffer(runs, "<i8").reshape(-1, 2).T // 8
        is_inside = (starts >= 0) & (counts >= 0) & (starts + counts <= len(self._words))
        if not is_inside.all() or 8 * counts.sum() != len(content):
            raise LateenError("it has sent changes that do not fit its state")
        places = np.repeat(starts - (counts.cumsum() - counts), counts)
        places += np.arange(len(places))
        self._words[_IS_TORN] = 1
        self._words[places] = np.frombuffer(content, np.uint64)
        self._words[_IS_TORN] = 0

    def rename(self, path: Path) -> None:
        self.path = self.path.replace(path)

    def refresh_entries(self) -> None:
        """Each was live when the last piece was taken, and that is all that is known of its age."""
        now = self.state.now
        for part in (self.state, *self.state.others):
            for table in part.description.tables.values():
                if table.format.seen is not None:
                    part.slots(table)[:, table.format.seen] = now
