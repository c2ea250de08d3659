"""Synthetic traffic: which flow each packet belongs to, and how long it is."""

from collections.abc import Iterator
from ipaddress import IPv4Network
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PlainValidator, model_validator

from dataplane import SECOND, Port, Protocol, Settings, TcpFlag
from dataplane.ports.batch import Batch
from testbed import frames
from testbed.frames import Column, Flows

MAX_FLOWS = 100_000_000
MAX_SIZE = 9216
#: Frames of 64, 594 and 1518 bytes in the ratio 7:4:1, less the 4 bytes of FCS.
IMIX = np.repeat([60, 590, 1514], [7, 4, 1])
#: 2024-01-01, so that a file depends on its options alone.
START = 1_704_067_200 * SECOND

_FLOWS_PER_HOST = 16
_FIRST_PORT, _PORTS = 1024, 65536 - 1024
# It shares no factor with the number of ports, so a host's ports do not repeat.
_PORT_STRIDE = 40_009
_CHUNK_BYTES = 4 << 20


def _size(given: Any) -> int | str:
    text = str(given).strip().lower()
    if text == "imix" or (text.isdecimal() and frames.HEADERS_SIZE <= int(text) <= MAX_SIZE):
        return text if text == "imix" else int(text)
    raise ValueError(f"expected {frames.HEADERS_SIZE} to {MAX_SIZE} bytes, or imix")


Size = Annotated[int | Literal["imix"], PlainValidator(_size)]


class Traffic(Settings):
    packets: int = Field(ge=0, le=10**11)
    flows: int = Field(ge=1, le=MAX_FLOWS)
    #: Flow number k is chosen in proportion to 1 / k ** zipf.
    zipf: float = Field(default=0, ge=0, le=10)
    size: Size = 64
    protocol: Literal["tcp", "udp", "mixed"] = "mixed"
    #: Packets a second, and flows that are replaced by new ones each second.
    rate: int = Field(default=1_000_000, ge=1, le=10**9)
    churn: int = Field(default=0, ge=0)
    #: The share of packets that are replies, and of those that belong to a flood.
    replies: float = Field(default=0, ge=0, le=1)
    flood: Literal["syn", "udp"] | None = None
    flood_share: float = Field(default=0.5, ge=0, le=1)
    src: IPv4Network = IPv4Network("10.0.0.0/8")
    dst: IPv4Network = IPv4Network("198.18.0.0/15")
    dst_port: Port = 80
    seed: int = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.flows > _host_count(self.src) * _PORTS:
            raise ValueError(f"{self.src} has too few ports for {self.flows:,} flows")
        if self.churn > self.rate:
            raise ValueError("the churn cannot be above the rate: each new flow needs a packet")
        if self.packets > self.rate * 10**9:
            raise ValueError("at this rate the packets would take over 30 years")
        return self

    def batches(self) -> Iterator[Batch]:
        random = np.random.default_rng(self.seed)
        popularity = np.cumsum(np.arange(1.0, self.flows + 1) ** -self.zipf) if self.zipf else None
        chunk = _CHUNK_BYTES // int(IMIX.max() if self.size == "imix" else self.size)
        for first in range(0, self.packets, chunk):
            numbers = np.arange(first, min(first + chunk, self.packets))
            count = len(numbers)
            flows = self.numbered_flows(self._choose(numbers, popularity, random))
            if self.replies:
                is_reply = (random.random(count) < self.replies) & (numbers >= self._opening)
                flows = flows.replaced(is_reply, flows.reversed())
            flags = np.full(count, TcpFlag.ACK)
            if self.flood:
                in_flood = random.random(count) < self.flood_share
                flows = flows.replaced(in_flood, self._flood(count, random))
                flags[in_flood] = TcpFlag.SYN
            sizes = random.choice(IMIX, count) if self.size == "imix" else np.full(count, self.size)
            times = START + (numbers * (SECOND / self.rate)).astype(np.int64)
            yield frames.build(flows, sizes, times, flags)

    def numbered_flows(self, numbers: Column) -> Flows:
        """Different numbers give different five-tuples, until the hosts run out of ports."""
        turn, host = np.divmod(numbers, self._hosts)
        scattered = _scatter(numbers + (self.seed << 32) % (1 << 62))
        protocols = {
            "tcp": [Protocol.TCP],
            "udp": [Protocol.UDP],
            "mixed": [Protocol.UDP, Protocol.TCP],
        }
        return Flows(
            src=_first_host(self.src) + host,
            dst=_first_host(self.dst) + (scattered >> 1) % _host_count(self.dst),
            src_port=_FIRST_PORT + (_scatter(host) + turn * _PORT_STRIDE) % _PORTS,
            dst_port=np.full(len(numbers), self.dst_port),
            protocol=np.take(protocols[self.protocol], scattered & 1, mode="wrap"),
        )

    @property
    def _hosts(self) -> int:
        ever = self.flows + int(self.churn * self.packets / self.rate)
        return min(_host_count(self.src), ever // _FLOWS_PER_HOST + 1)

    @property
    def _opening(self) -> int:
        """Uniform traffic starts with one packet of each flow, so that all of them occur."""
        return 0 if self.zipf else self.flows

    def _choose(
        self, numbers: Column, popularity: Column | None, random: np.random.Generator
    ) -> Column:
        if popularity is None:
            places = random.integers(self.flows, size=len(numbers))
        else:
            places = np.searchsorted(popularity, random.random(len(numbers)) * popularity[-1])
        places = np.where(numbers < self._opening, numbers, places)
        # The places take turns to get a new flow.
        replaced = (numbers * (self.churn / self.rate)).astype(np.int64)
        return np.asarray(places + (replaced + places) // self.flows * self.flows)

    def _flood(self, count: int, random: np.random.Generator) -> Flows:
        """Spoofed sources, all aimed at the first destination."""
        return Flows(
            src=_first_host(self.src) + random.integers(_host_count(self.src), size=count),
            dst=np.full(count, _first_host(self.dst)),
            src_port=_FIRST_PORT + random.integers(_PORTS, size=count),
            dst_port=np.full(count, self.dst_port),
            protocol=np.full(count, Protocol.TCP if self.flood == "syn" else Protocol.UDP),
        )


def _first_host(network: IPv4Network) -> int:
    return int(network.network_address) + (network.prefixlen < 31)


def _host_count(network: IPv4Network) -> int:
    return network.num_addresses - 2 * (network.prefixlen < 31)


def _scatter(numbers: Column) -> Column:
    mixed = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray(mixed >> np.uint64(33), np.int64)


#: What `lateen replay` plays when it is given no capture.
SAMPLE = Traffic(packets=100_000, flows=1000, size="imix", replies=0.4)
