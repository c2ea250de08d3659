"""Sending packets onto a lab's link, each at its time."""

import ctypes
import errno
import os
import socket
import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataplane import SECOND, Link
from dataplane.native.memory import Memory
from dataplane.ports.batch import Batch
from dataplane.ports.columns import descriptor_array
from dataplane.ports.kernel.layout import Message
from testbed.lab.namespaces import Host

_SENDMMSG = ctypes.CDLL(None, use_errno=True).sendmmsg
_SENDMMSG.argtypes = ctypes.c_int, ctypes.c_void_p, ctypes.c_uint, ctypes.c_int
_AT_ONCE = 256
# Longer than any link allows.
_ZEROS = Memory(1 << 17)
# Sleeping overshoots by about this much.
_SHORTEST_SLEEP = 100_000
_REASONS = {errno.EMSGSIZE: "too big for the link", errno.EINVAL: "shorter than a header"}


class Messages:
    """Packets as `sendmmsg` takes them. One that its capture cut short is padded with zeros."""

    def __init__(self, batch: Batch, rows: Any = slice(None)) -> None:
        descriptors = descriptor_array(batch)[rows]
        self._batch = batch
        missing = (descriptors["wire"].astype(int) - descriptors["captured"]).clip(0, _ZEROS.size)
        zeros = np.full(len(descriptors), _ZEROS.address)
        self._parts = np.stack([descriptors["address"], descriptors["captured"], zeros, missing], 1)
        self.headers = np.zeros(len(descriptors), np.dtype(Message))
        self.headers["parts"] = self._parts.ctypes.data + 32 * np.arange(len(descriptors))
        self.headers["part_count"] = 1 + (missing > 0)


class Transmitter:
    """It takes a lab's host, so it cannot be aimed at a real network."""

    def __init__(self, host: Host, interface: str = "eth0") -> None:
        with host.entered():
            self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
            self.socket.bind((interface, 0))
        self.sent = 0
        self.unsent: Counter[str] = Counter()

    def play(
        self,
        batches: Iterable[Batch],
        *,
        speed: float = 1,
        rate: float | None = None,
        seconds: float = 86400,
    ) -> float:
        """At the recorded times, `speed` times as fast, or at `rate` packets a second.

        Packets that would be due after `seconds` are not sent. Return how long it took.
        """
        started, first_time, latest, number = 0, 0, 0, 0
        for batch in filter(lambda batch: batch.count, batches):
            descriptors = descriptor_array(batch)
            if not started:
                first_time = int(descriptors["time"][0])
            times = np.maximum.accumulate((descriptors["time"] - first_time).clip(latest))
            due = (number + np.arange(batch.count)) * SECOND / rate if rate else times / speed
            latest, number = int(times[-1]), number + batch.count
            is_sendable = np.ones(batch.count, bool)
            for reason, is_so in (
                ("past the time limit", due > seconds * SECOND),
                ("not Ethernet", descriptors["link"] != Link.ETHERNET),
            ):
                self.unsent += Counter({reason: int((is_so & is_sendable).sum())})
                is_sendable &= ~is_so
            messages, due = Messages(batch, is_sendable), due[is_sendable]
            started = started or time.monotonic_ns()
            self._send_when_due(messages, due, started)
        return (time.monotonic_ns() - started) / SECOND if started else 0

    def send(self, messages: Messages, start: int, stop: int) -> None:
        headers = messages.headers
        while start < stop:
            first = headers.ctypes.data + start * headers.itemsize
            sent = _SENDMMSG(self.socket.fileno(), first, min(stop - start, _AT_ONCE), 0)
            if sent < 0:
                code = ctypes.get_errno()
                self.unsent[_REASONS.get(code) or os.strerror(code).lower()] += 1
            self.sent += max(sent, 0)
            start += max(sent, 1)

    def _send_when_due(self, messages: Messages, due: NDArray[Any], started: int) -> None:
        done = 0
        while done < len(due):
            now = time.monotonic_ns() - started
            ready = int(due.searchsorted(float(now), side="right"))
            self.send(messages, done, ready)
            if ready == done and due[done] - now > _SHORTEST_SLEEP:
                time.sleep((due[done] - now - _SHORTEST_SLEEP) / SECOND)
            done = ready
