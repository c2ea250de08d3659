"""A kind of port that carries each frame in a datagram, between abstract Unix sockets."""

import socket
from contextlib import suppress

from lateen.ports import Batch, Frame, Port


class DatagramPort(Port):
    """The port `datagram:NAME` receives at NAME, and sends to NAME.peer."""

    reserved: socket.socket

    @classmethod
    def reserve(cls, address: str) -> socket.socket:
        reserved = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        reserved.bind(f"\0{address}")
        return reserved

    def receive(self) -> Batch | None:
        frames: list[Frame] = []
        with suppress(BlockingIOError):
            while len(frames) < 64:
                frames.append(Frame(self.reserved.recv(65536, socket.MSG_DONTWAIT)))
        return Batch.of(frames) if frames else None

    def send(self, batch: Batch) -> int:
        frames = batch.forwarded()
        for sent, frame in enumerate(frames):
            try:
                self.reserved.sendto(frame, socket.MSG_DONTWAIT, f"\0{self.address}.peer")
            except OSError:
                return len(frames) - sent
        return 0
