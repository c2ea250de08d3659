"""Traffic on a lab's links."""

import hashlib
import random
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise

_SOL_PACKET, _AUXDATA, _VNET_HDR, _IGNORE_OUTGOING, _ETH_P_ALL, _HAS_TAG = 263, 8, 15, 23, 3, 16


def socket_in(lab, host, *kind):
    with host.entered():
        sock = lab.cleanup.enter_context(socket.socket(*kind))
    sock.settimeout(60)
    return sock


def offload_note(checksum=None, segments=(0, 0)):
    """What is left to a NIC: a checksum's start and offset, and the kind and size of segments."""
    return struct.pack("BBHHHH", bool(checksum), segments[0], 0, segments[1], *checksum or (0, 0))


class Tap:
    """Frames into a host's link, and out of it, as a wire would carry them."""

    def __init__(self, lab, host):
        self.socket = socket_in(lab, host, socket.AF_PACKET, socket.SOCK_RAW, 0)
        for option in (_AUXDATA, _VNET_HDR, _IGNORE_OUTGOING):
            self.socket.setsockopt(_SOL_PACKET, option, 1)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        self.socket.bind(("eth0", _ETH_P_ALL))

    def send(self, frame, **offloads):
        self.socket.send(offload_note(**offloads) + bytes(frame))

    def receive(self, count=1):
        return [self._next() for _ in range(count)]

    def _next(self):
        data, ((_, _, details),), _, _ = self.socket.recvmsg(1 << 17, 64)
        status, tci, tpid = struct.unpack("I12xHH", details)
        assert data[:2] in (b"\0\0", b"\2\0"), "work was left to the receiver"
        tag = struct.pack("!HH", tpid, tci) if status & _HAS_TAG else b""
        return data[10:22] + tag + data[22:]


def connected(lab, client, server, address, port=9000):
    """The two ends of a TCP connection."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket_in(lab, server, family) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("", port))
        listener.listen()
        near = socket_in(lab, client, family)
        near.connect((address, port))
        far = lab.cleanup.enter_context(listener.accept()[0])
    far.settimeout(60)
    return near, far


@contextmanager
def transferring(near, far, at_least=1 << 22):
    """Bytes flow for as long as the block runs, and must all arrive as they were sent."""
    done, randomness = threading.Event(), random.Random(1)

    def send():
        digest, size = hashlib.sha256(), 0
        while size < at_least or not done.wait(0.005):
            digest.update(data := randomness.randbytes(100_000))
            near.sendall(data)
            size += len(data)
        near.shutdown(socket.SHUT_WR)
        return digest.digest()

    def receive():
        with far.makefile("rb") as stream:
            return hashlib.file_digest(stream, "sha256").digest()

    with ThreadPoolExecutor(2) as threads:
        sent, received = threads.submit(send), threads.submit(receive)
        try:
            yield
        finally:
            done.set()
        assert sent.result() == received.result()


@contextmanager
def numbered_datagrams(lab, client, server, address, arranged=list):
    """About 5,000 a second, which must all arrive, in order and from one source."""
    far = socket_in(lab, server, socket.AF_INET, socket.SOCK_DGRAM)
    far.setsockopt(socket.SOL_SOCKET, 33, 1 << 26)  # SO_RCVBUFFORCE
    far.bind(("", 9001))
    near, done = socket_in(lab, client, socket.AF_INET, socket.SOCK_DGRAM), threading.Event()

    def send():
        number = 0
        while not done.wait(0.001) and number < 500_000:
            for number in range(number + 1, number + 6):  # noqa: B020
                near.sendto(number.to_bytes(4), (address, 9001))
        near.sendto(b"", (address, 9001))
        return number

    def receive():
        arrivals = []
        while (arrival := far.recvfrom(4))[0]:
            arrivals.append(arrival)
        return arrivals

    with ThreadPoolExecutor(2) as threads:
        sent, received = threads.submit(send), threads.submit(receive)
        try:
            yield
        finally:
            done.set()
        numbers, sources = zip(*received.result(), strict=True)
    steps = pairwise([0, *map(int.from_bytes, arranged(numbers)), sent.result() + 1])
    assert [(before, after) for before, after in steps if after != before + 1] == []
    assert len(set(sources)) == 1
