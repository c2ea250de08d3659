"""Long TCP connections through a lab, which note when they are answered."""

import socket
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from testbed.lab.namespaces import Host

#: In seconds: between one connection's messages, and between new connections.
_TURN, _OPENING = 0.01, 0.04
_MOST = 400


@dataclass
class Connection:
    socket: socket.socket
    #: On the wall clock.
    answers: list[float] = field(default_factory=list)
    is_waiting: bool = False
    is_broken: bool = False


class Connections:
    """The client keeps opening more. Each sends a byte whenever its last has been echoed."""

    def __init__(
        self, cleanup: ExitStack, client: Host, server: Host, address: str, port: int
    ) -> None:
        self.all: list[Connection] = []
        self._client, self._address, self._sockets = client, (address, port), ExitStack()
        with server.entered():
            self._listener = self._sockets.enter_context(socket.create_server(("", port)))
        self._listener.setblocking(False)
        self._accepted: list[socket.socket] = []
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        cleanup.callback(self.stop)

    def stop(self) -> None:
        self._is_over.set()
        self._thread.join()
        self._sockets.close()

    def _run(self) -> None:
        opened = 0.0
        with self._client.entered():
            while not self._is_over.wait(_TURN):
                if time.monotonic() > opened + _OPENING and len(self.all) < _MOST:
                    opened, sock = time.monotonic(), self._sockets.enter_context(socket.socket())
                    sock.setblocking(False)
                    sock.connect_ex(self._address)
                    self.all.append(Connection(sock))
                self._echo()
                for connection in self.all:
                    _exchange(connection)

    def _echo(self) -> None:
        with suppress(BlockingIOError):
            while True:
                self._accepted.append(self._sockets.enter_context(self._listener.accept()[0]))
        for sock in self._accepted:
            with suppress(OSError):
                sock.send(sock.recv(1, socket.MSG_DONTWAIT))


def _exchange(connection: Connection) -> None:
    try:
        if connection.is_waiting and connection.socket.recv(1):
            connection.answers.append(time.time())
            connection.is_waiting = False
        if not connection.is_waiting:
            connection.is_waiting = connection.socket.send(b".") > 0
    except BlockingIOError:
        pass
    except OSError:
        connection.is_broken = True
