"""Getting messages into a file, or to a collector, without waiting for it."""

import errno
import os
import select
import socket
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from lateen import LateenError
from nf.logs.destination import Collector

_LINE_START, _LONGEST_LINE = b'{"time":', 1024
#: What a datagram takes of a receiver's buffer, besides its content.
_DATAGRAM_OVERHEAD = 600
_CONNECTING_TIMEOUT = 5


class Sink(ABC):
    @abstractmethod
    def send(self, messages: list[bytes]) -> bool:
        """Return whether all are through. If not, or after an OSError, it is given them again."""

    def close(self) -> None:  # noqa: B027
        """The next `send` starts afresh."""


class OpenFile(Sink):
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def send(self, messages: list[bytes]) -> bool:
        self._file.writelines(messages)
        return True


class LogFile(Sink):
    """It follows its name, and always writes at the end, so logrotate needs to send no signal."""

    def __init__(self, path: str) -> None:
        self._path, self._descriptor = Path(path), -1
        try:
            self._open()
            is_binary = self._path.is_file() and b"\0" in os.pread(self._descriptor, 64, 0)
        except OSError as error:
            raise LateenError(f"cannot write the log {path}: {error.strerror}") from None
        finally:
            self.close()
        if is_binary:
            raise LateenError(f"{path} holds something other than a log. Choose another `log`.")

    def send(self, messages: list[bytes]) -> bool:
        if not self._is_current():
            self._open()
            self._mend()
        while messages:
            try:
                written = os.write(self._descriptor, messages[0])
            except BlockingIOError:
                return False
            if written < len(messages[0]) and self._path.is_file():
                # The disk is full. What is kept of the file ends with a whole line.
                messages[0] = messages[0][messages[0].rfind(b"\n", 0, written) + 1 :]
                self._mend()
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            messages[:1] = filter(None, [messages[0][written:]])
        return True

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1

    def _is_current(self) -> bool:
        with suppress(OSError):
            return os.path.samestat(self._path.stat(), os.fstat(self._descriptor))
        return False

    def _open(self) -> None:
        self.close()
        flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK
        self._descriptor = os.open(self._path, flags, 0o640)

    def _mend(self) -> None:
        """The record of a line that was cut short is still in its queue, and comes again."""
        if size := os.fstat(self._descriptor).st_size:
            tail = os.pread(self._descriptor, _LONGEST_LINE, max(size - _LONGEST_LINE, 0))
            torn = tail.rpartition(b"\n")[2]
            if torn[: len(_LINE_START)] != _LINE_START[: len(torn)]:
                os.write(self._descriptor, b"\n")
            elif torn:
                os.ftruncate(self._descriptor, size - len(torn))


class _Socket(Sink):
    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._socket: socket.socket | None = None

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _connected(self) -> socket.socket:
        if self._socket is None:
            _, is_tcp, host, port = self._collector
            kind = socket.SOCK_STREAM if is_tcp else socket.SOCK_DGRAM
            # Collectors listen on IPv4 unless they are told otherwise.
            family, *_, address = min(socket.getaddrinfo(host, port, type=kind))
            self._socket, self._opened = socket.socket(family, kind), time.monotonic()
            self._socket.setblocking(False)
            with suppress(BlockingIOError):
                self._socket.connect(address)
        if error := self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(error, os.strerror(error))
        return self._socket


class Datagrams(_Socket):
    """UDP has no flow control, so it sends at most `rate` bytes in a millisecond."""

    #: Seconds for which a new socket waits to hear whether anyone listens.
    _REFUSALS = 0.05

    def __init__(self, collector: Collector, rate: int) -> None:
        super().__init__(collector)
        self._rate, self._sent = rate, 0

    def send(self, messages: list[bytes]) -> bool:
        sock, size, started = self._connected(), 0, time.monotonic()
        while self._sent < len(messages):
            try:
                size += sock.send(messages[self._sent]) + _DATAGRAM_OVERHEAD
            except BlockingIOError:
                return False
            self._sent += 1
            if size >= self._rate:
                time.sleep(max(started + 0.001 - time.monotonic(), 0))
                size, started = 0, time.monotonic()
        self._connected()
        if time.monotonic() < self._opened + self._REFUSALS:
            return False
        self._sent = 0
        return True

    def close(self) -> None:
        super().close()
        self._sent = 0


class Stream(_Socket):
    _sent, _is_connected = 0, False

    def send(self, messages: list[bytes]) -> bool:
        messages[:] = [b"".join(messages)]
        sock, poll = self._connected(), select.poll()
        poll.register(sock, select.POLLOUT | select.POLLRDHUP)
        ready = sum(events for _, events in poll.poll(0))
        if ready & select.POLLRDHUP:
            self._connected()
            raise OSError(errno.ECONNRESET, "it has closed the connection")
        if ready:
            self._is_connected = True
            with suppress(BlockingIOError):
                self._sent += sock.send(memoryview(messages[0])[self._sent :])
        elif not self._is_connected and time.monotonic() > self._opened + _CONNECTING_TIMEOUT:
            raise OSError(errno.ETIMEDOUT, os.strerror(errno.ETIMEDOUT))
        if self._sent < len(messages[0]):
            return False
        self._sent = 0
        return True

    def close(self) -> None:
        super().close()
        self._sent, self._is_connected = 0, False
