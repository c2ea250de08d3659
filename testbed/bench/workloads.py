"""The two translating NFs as the benchmarks set them up, and what their output must satisfy."""

from abc import ABC, abstractmethod
from ipaddress import IPv4Address, IPv4Network, IPv6Address

import numpy as np

from dataplane import NetworkFunction
from dataplane.loading.configured import ConfiguredNf
from testbed.bench.framing import IPV6_PREFIX, Framing, Ipv6
from testbed.frames import Column, Flows
from testbed.traffic import Traffic


class Workload(ABC):
    """`count` flows, half TCP and half UDP."""

    #: Of the NF, and of its peer's source file.
    name: str
    servers = Traffic.model_fields["dst"].default

    def __init__(self, count: int, framing: Framing | None = None) -> None:
        self.count, self.framing = count, framing or Framing()
        self.case = f"{count:,} flows, {self.framing.name}".removesuffix(", ")

    def flows(self) -> Flows:
        traffic = Traffic(packets=self.count, flows=self.count, dst=self.servers)
        return traffic.numbered_flows(np.random.default_rng(1).permutation(self.count))

    def make(self, capacity: int, **settings: object) -> NetworkFunction:
        return ConfiguredNf(self.name, self.settings(capacity) | settings).build()

    @abstractmethod
    def settings(self, capacity: int) -> dict[str, object]: ...

    @abstractmethod
    def constants(self) -> dict[str, int]:
        """The same settings, for the peer."""

    @abstractmethod
    def check(self, requests: Flows, sent: Flows) -> None:
        """Fail unless this is a sound translation of each flow's first packet."""


class NatWorkload(Workload):
    name = "nat"

    @property
    def public(self) -> IPv4Network:
        return IPv4Network("203.0.113.0/27" if self.count < 2 << 20 else "203.0.113.0/24")

    def settings(self, capacity: int) -> dict[str, object]:
        return {"public": [*map(str, self.public)], "sessions": capacity}

    def constants(self) -> dict[str, int]:
        return {"PUBLIC_FIRST": int(self.public[0]), "PUBLIC_COUNT": self.public.num_addresses}

    def check(self, requests: Flows, sent: Flows) -> None:
        endpoints = sent.src << 24 | sent.src_port << 8 | sent.protocol
        pairs = requests.src << 8 | sent.src & 0xFF
        if not (
            np.isin(sent.src, [*map(int, self.public)]).all()
            and np.array_equal(
                sent.dst << 16 | sent.dst_port, requests.dst << 16 | requests.dst_port
            )
            and len(_distinct(endpoints)) == len(requests)
            and len(_distinct(pairs)) == len(_distinct(requests.src))
        ):
            raise AssertionError("the mappings are not public, distinct and paired")


class NatLbWorkload(Workload):
    name = "natlb"
    vip, port, backend_port = IPv4Address("203.0.113.80"), 80, 8080
    servers = IPv4Network(vip)
    backends, sources = IPv4Network("172.16.0.16/28"), IPv4Network("172.16.1.8/29")

    def settings(self, capacity: int) -> dict[str, object]:
        backends = [
            {"address": self._host(host), "port": self.backend_port} for host in self.backends
        ]
        vip, sources = self._host(self.vip), [*map(self._host, self.sources)]
        services = [
            {"vip": vip, "port": self.port, "protocol": protocol, "backends": backends}
            for protocol in ("tcp", "udp")
        ]
        return {"services": services, "source": sources, "connections": capacity}

    def constants(self) -> dict[str, int]:
        return {
            "IPV6": int(isinstance(self.framing, Ipv6)),
            "VIP": int(self.vip),
            "PORT": self.port,
            "BACKEND_FIRST": int(self.backends[0]),
            "BACKEND_COUNT": self.backends.num_addresses,
            "BACKEND_PORT": self.backend_port,
            "SOURCE_FIRST": int(self.sources[0]),
            "SOURCE_COUNT": self.sources.num_addresses,
        }

    def check(self, requests: Flows, sent: Flows) -> None:
        ends = (
            (sent.src & 0xFF) << 32 | (sent.dst & 0xFF) << 24 | sent.src_port << 8 | sent.protocol
        )
        if not (
            np.isin(sent.src, [*map(int, self.sources)]).all()
            and np.array_equal(_distinct(sent.dst), [*map(int, self.backends)])
            and (sent.dst_port == self.backend_port).all()
            and len(_distinct(ends)) == len(requests)
        ):
            raise AssertionError("the connections are not distinct, and spread over the backends")

    def _host(self, host: IPv4Address) -> str:
        is_ipv6 = isinstance(self.framing, Ipv6)
        return str(IPv6Address(IPV6_PREFIX + host.packed) if is_ipv6 else host)


def _distinct(values: Column) -> Column:
    """By sorting, which is far quicker on millions than the hashing that `np.unique` would do."""
    return np.unique_counts(values).values
