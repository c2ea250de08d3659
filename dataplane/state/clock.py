"""A deployment's clock. It begins as the wall clock, but follows none of that one's steps."""

import json
import time
from contextlib import suppress
from pathlib import Path

from dataplane.language.bits import SECOND
from dataplane.state import files
from dataplane.state.statefile import this_boot

FILE, VERSION = "clock.json", 1
_FOLLOWED_WITHIN = SECOND // 2


class Clock:
    """Every version of a deployment reads the same time, so the age of an entry is its true one."""

    def __init__(self, home: Path) -> None:
        self._path, self._noted_step = home / FILE, -(1 << 62)
        #: Added to the monotonic clock.
        self._offset = time.time_ns() - time.monotonic_ns()
        with suppress(OSError, ValueError, LookupError, TypeError):
            stored = json.loads(self._path.read_bytes())
            if stored["lateen"] == VERSION and stored["boot"] == this_boot():
                self._offset = int(stored["offset"])
            elif stored["lateen"] == VERSION:
                # Only the wall clock has run through a restart of the machine.
                self._offset -= int(stored["step"])
        self.note_steps()

    def now(self) -> int:
        return time.monotonic_ns() + self._offset

    def follow(self, now: int) -> None:
        """A standby's clock is that of the deployment whose entries it has."""
        self._offset = now - time.monotonic_ns()
        self.note_steps(_FOLLOWED_WITHIN)

    def note_steps(self, least: int = SECOND) -> None:
        step = time.time_ns() - self.now()
        if abs(step - self._noted_step) > least:
            fields = {"lateen": VERSION, "boot": this_boot(), "offset": self._offset, "step": step}
            # A full disk must not stop packets. The next call tries again.
            with suppress(OSError):
                files.replace(self._path, json.dumps(fields).encode())
                self._noted_step = step
