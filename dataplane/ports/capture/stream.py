"""The bytes of a capture: from a file or standard input, and through gzip if need be."""

import gzip
import io
import os
import stat
import sys
import zlib
from pathlib import Path

from dataplane.errors import LateenError

STANDARD_INPUT = "-"


class CaptureError(LateenError):
    def __init__(self, name: str, offset: int, problem: str) -> None:
        super().__init__(f"{name}: at byte {offset}: {problem}")


class _Counted(io.RawIOBase):
    """Counts what is read, and lets the first bytes be read twice, even from a pipe."""

    def __init__(self, file: io.FileIO) -> None:
        self._file = file
        self.count = 0
        self.head = b""
        while len(self.head) < 2 and (more := file.read(2 - len(self.head))):
            self.head += more

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if unread := self.head[self.count : self.count + len(buffer)]:
            buffer[: len(unread)] = unread
        size = len(unread) or self._file.readinto(buffer) or 0
        self.count += size
        return size


class Stream:
    def __init__(self, path: str | Path) -> None:
        from_input = str(path) == STANDARD_INPUT
        self.name = "standard input" if from_input else str(path)
        try:
            self._file = io.FileIO(
                sys.stdin.fileno() if from_input else path, closefd=not from_input
            )
            self._counted = _Counted(self._file)
        except OSError as error:
            raise LateenError(f"{self.name}: {error.strerror}") from None
        status = os.fstat(self._file.fileno())
        #: The file's size as stored, if that is known.
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self.compressed = self._counted.head == b"\x1f\x8b"
        self._read = self._counted.readinto
        if self.compressed:
            self._read = gzip.GzipFile(fileobj=self._counted).readinto1  # type: ignore[assignment]
        #: Bytes delivered so far.
        self.offset = 0
        self.cut_off = False

    @property
    def stored_bytes_read(self) -> int:
        return self._counted.count

    def fill(self, buffer: memoryview) -> int:
        """Read until the buffer is full or the stream ends."""
        filled = 0
        try:
            while (
                filled < len(buffer) and not self.cut_off and (size := self._read(buffer[filled:]))
            ):
                filled += size
        except EOFError:
            self.cut_off = True
        except (gzip.BadGzipFile, zlib.error) as error:
            problem = f"the gzip data is damaged ({error})"
            raise CaptureError(self.name, self.stored_bytes_read, problem) from None
        except OSError as error:
            raise CaptureError(self.name, self.stored_bytes_read, str(error.strerror)) from None
        self.offset += filled
        return filled

    def close(self) -> None:
        self._file.close()
