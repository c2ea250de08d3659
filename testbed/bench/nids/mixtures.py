"""Recorded attacks, readdressed to a host of a benign capture and merged with it by time."""

import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dataplane import SECOND
from dataplane.ports.batch import Batch, Frame
from dataplane.ports.columns import descriptor_array
from nf.nids.nids import host_key
from testbed.bench.data import frames_in

_ID, _SRC, _DST = slice(18, 20), slice(26, 30), slice(30, 34)
_CIC_ATTACKER = IPv4Address("172.16.0.5").packed
_CIC_VICTIMS = IPv4Address("192.168.50.1").packed, IPv4Address("192.168.50.4").packed
_AMP_VICTIM = IPv4Address("10.10.10.10").packed


@dataclass
class Recording:
    """Packets, with times that count from the first."""

    descriptors: NDArray[Any]
    #: It holds their bytes.
    batch: Batch

    @classmethod
    def of(cls, frames: list[Frame]) -> Self:
        descriptors = descriptor_array(batch := Batch.of(frames)).copy()
        descriptors["time"] = np.maximum.accumulate(descriptors["time"] - frames[0].time)
        return cls(descriptors, batch)

    @property
    def seconds(self) -> float:
        return int(self.descriptors["time"][-1]) / SECOND

    @property
    def rate(self) -> float:
        return len(self.descriptors) / self.seconds

    def slowed(self, rate: float, seconds: float) -> Self:
        descriptors = self.descriptors.copy()
        descriptors["time"] = descriptors["time"] * (self.rate / rate)
        return replace(self, descriptors=descriptors[descriptors["time"] < seconds * SECOND])

    def repeated(self, seconds: float) -> Self:
        """Whole, as often as it takes to last so long."""
        copies, period = int(np.ceil(seconds / self.seconds)), round(self.seconds * SECOND) + 1000
        descriptors = np.tile(self.descriptors, copies)
        descriptors["time"] += np.repeat(period * np.arange(copies), len(self.descriptors))
        return replace(self, descriptors=descriptors)


def benign_part(path: Path) -> list[Frame]:
    return [frame for frame in frames_in(path) if not _is_cic_attack(frame)]


def attack_on(victim: bytes, path: Path, host_bytes: int = 0) -> Recording:
    """Checksums are left as they were: nothing here reads them.

    With `host_bytes`, each datagram has that many of the victim's address drawn at random, and
    the victim's answers are left out.
    """
    is_attack: Callable[[Frame], bool] = _is_cic_attack if "cic" in path.name else _is_ipv4
    frames = []
    for frame in filter(is_attack, frames_in(path)):
        data, is_fragment = bytearray(frame.data), int.from_bytes(frame.data[20:22]) & 0x3FFF
        drawn = zlib.crc32(data[_SRC] + data[_ID] if is_fragment else data)
        for end in (_SRC, _DST):
            if data[end] in (*_CIC_VICTIMS, _AMP_VICTIM):
                data[end] = victim[: 4 - host_bytes] + drawn.to_bytes(4)[:host_bytes]
        if not host_bytes or data[_SRC] == frame.data[_SRC]:
            frames.append(frame._replace(data=bytes(data)))
    return Recording.of(frames)


def busiest_host(frames: list[Frame]) -> bytes:
    hosts = Counter(f.data[end] for f in frames if _is_ipv4(f) for end in (_SRC, _DST))
    return max(hosts, key=hosts.__getitem__)


class Mixture:
    """The attack begins `start` seconds into the benign traffic."""

    def __init__(
        self,
        benign: Recording,
        attack: Recording | None = None,
        victim: bytes = b"",
        start: float = 0,
    ) -> None:
        # They hold the packets' bytes.
        self._parts = [benign, attack] if attack else [benign]
        descriptors = np.concatenate([part.descriptors for part in self._parts])
        descriptors["time"][len(benign.descriptors) :] += round(start * SECOND)
        order = descriptors["time"].argsort(kind="stable")
        self.batch = Batch(len(order), int(descriptors["captured"].sum()))
        self.batch.count = len(order)
        descriptor_array(self.batch)[:] = descriptors[order]
        self.is_attack = order >= len(benign.descriptors)
        self.victim_key = host_key(int.from_bytes(b"\xff\xff" + victim))


def _is_ipv4(frame: Frame) -> bool:
    return frame.data[12:14] == b"\x08\0"


def _is_cic_attack(frame: Frame) -> bool:
    """By the publisher's rule."""
    ends = {frame.data[_SRC], frame.data[_DST]}
    return _is_ipv4(frame) and _CIC_ATTACKER in ends and not ends.isdisjoint(_CIC_VICTIMS)
