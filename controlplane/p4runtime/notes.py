"""What a controller stores with a device that packets never read, such as entries' metadata.

The file has a line of JSON for its version, and then one for each change.
"""

import json
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from dataplane.state import files

VERSION = 1
#: It is written afresh once it has so many more lines than twice its notes.
_SLACK = 1000


class Notes:
    def __init__(self, path: Path) -> None:
        self._path, self._pending, self._lines = path, list[str](), 0
        self._notes: dict[str, dict[str, bytes]] = defaultdict(dict)
        # A crash may have cut the last line short.
        with suppress(FileNotFoundError, ValueError, TypeError):
            for line in path.read_bytes().splitlines()[1:]:
                section, key, note = json.loads(line)
                self._set(section, key, bytes.fromhex(note))

    def get(self, section: str, key: str) -> bytes:
        return self._notes[section].get(key, b"")

    def put(self, section: str, key: str, note: bytes) -> None:
        """An empty one is none."""
        if note != self.get(section, key):
            self._set(section, key, note)
            self._pending.append(_line(section, key, note))

    def commit(self) -> None:
        if not self._pending:
            return
        if 0 < self._lines < _SLACK + 2 * sum(map(len, self._notes.values())):
            lines, self._lines = self._lines, 0
            with self._path.open("a") as file:
                file.writelines(self._pending)
                file.flush()
                os.fsync(file.fileno())
            self._lines = lines + len(self._pending)
        else:
            whole = [json.dumps({"lateen": VERSION}) + "\n"]
            whole += (
                _line(name, *pair) for name, own in self._notes.items() for pair in own.items()
            )
            files.replace(self._path, "".join(whole).encode())
            self._lines = len(whole)
        self._pending = []

    def _set(self, section: str, key: str, note: bytes) -> None:
        self._notes[section][key] = note
        if not note:
            del self._notes[section][key]


def _line(section: str, key: str, note: bytes) -> str:
    return json.dumps([section, key, note.hex()]) + "\n"
