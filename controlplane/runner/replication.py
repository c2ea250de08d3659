"""What an active deployment sends to its standbys: its state, and its files of writes."""

import os
import time
from pathlib import Path
from typing import BinaryIO

from controlplane.api import control_pb2 as pb
from controlplane.p4runtime import DIGESTS_FILE, NOTES_FILE
from controlplane.runner import policies
from dataplane.state.changes import Changes
from dataplane.state.durable import DurableState

_FILE_BYTES = 2 << 20


def is_replicated(file: str) -> bool:
    return "/" not in file and (
        file.endswith(".log") or file in (policies.FILE, DIGESTS_FILE, NOTES_FILE)
    )


class Replication:
    def __init__(self, state: DurableState, home: Path) -> None:
        self._state, self._home, self._changes = state, home, Changes(state)
        self._standbys: dict[int, _Standby] = {}

    def next_for(self, key: int) -> pb.Replica:
        """One that it has not met begins a new copy."""
        replica = pb.Replica()
        if key not in self._standbys:
            self._standbys[key] = _Standby(self._changes)
            replica.arena_size = self._state.memory.size
        standby = self._standbys[key]
        if not standby.has_description:
            replica.description, standby.has_description = self._state.description.encoded(), True
        if standby.position.next_line == 0:
            standby.pass_began = time.monotonic_ns()
        has_all_files = standby.add_files(self._home, replica)
        piece = self._changes.next_piece(standby.position)
        replica.runs, replica.content = piece.runs.astype("<i8").tobytes(), piece.content
        replica.sent_ns = time.monotonic_ns()
        if piece.ends_pass and has_all_files:
            replica.complete_as_of_ns = standby.pass_began
        return replica

    def note_new_description(self) -> None:
        for standby in self._standbys.values():
            standby.has_description = False

    def forget(self, key: int) -> None:
        if standby := self._standbys.pop(key, None):
            self._changes.forget(standby.position)
            for file in standby.files.values():
                file.close()


class _Standby:
    def __init__(self, changes: Changes) -> None:
        self.position, self.has_description, self.pass_began = changes.follow(), False, 0
        #: Each is read as far as it has been sent. A file only grows, until another replaces it.
        self.files: dict[str, BinaryIO] = {}

    def add_files(self, home: Path, replica: pb.Replica) -> bool:
        """Return whether it then has them all."""
        present = {e.name: e for e in os.scandir(home) if is_replicated(e.name)}
        for name in self.files.keys() - present.keys():
            self.files.pop(name).close()
            replica.files.add(name=name, is_removed=True)
        room = _FILE_BYTES
        for name, entry in present.items():
            known = self.files.get(name)
            if known and not os.path.samestat(entry.stat(), os.fstat(known.fileno())):
                self.files.pop(name).close()
            if name not in self.files:
                self.files[name] = (home / name).open("rb", buffering=0)
            offset = self.files[name].tell()
            if content := self.files[name].read(room):
                replica.files.add(name=name, offset=offset, content=content)
                room -= len(content)
        return room > 0
