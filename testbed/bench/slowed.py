"""Overload on live links, with a host tier that is slowed on purpose."""

from collections.abc import Iterator

import numpy as np

from controlplane.client import Client
from dataplane import SECOND
from dataplane.ports.columns import descriptor_array
from testbed.bench import overload
from testbed.bench.rows import Row
from testbed.lab import topologies
from testbed.lab.daemon import Daemon
from testbed.lab.namespaces import Lab
from testbed.lab.replaying import counters_at_rest
from testbed.lab.topologies import Network
from testbed.lab.transmitter import Transmitter

SLOWDOWN_US = 100
_CAPACITY = 10**6 // SLOWDOWN_US
# The far end tells the two kinds of packet apart by its counts of packets and of bytes.
_STEADY_SIZE, _NEW_SIZE = 64, 63


def run(quick: bool) -> Iterator[Row]:
    seconds = 0.3 if quick else 3
    with Lab() as lab:
        network = topologies.star(lab, ["sender", "receiver"], quiet=True)
        client = Daemon(lab.cleanup, network.middle).client
        for target in ("xdp",) if quick else ("xdp", "soft"):
            kept = []
            for shed in (True, False):
                entries = overload.FLOWS // 100 if target == "xdp" else None
                settings, ports = overload.FIREWALL, network.ports
                client.deploy(
                    "firewall", "lab", settings, target=target, ports=ports, nic_entries=entries
                )
                client.overload("lab", {"shed": shed, "slowdown_us": SLOWDOWN_US})
                kept.append(100 * kept_under_surge(network, client, "lab", 10, seconds))
                client.remove("lab")
            yield Row(
                f"{target}, live, 10 times, established", kept[0], kept[1], "tail drop", "% kept"
            )


def kept_under_surge(
    network: Network, client: Client, name: str, load: float, seconds: float
) -> float:
    """The share of the established flows' packets that reach the far end."""
    rate, before = overload.ESTABLISHED * _CAPACITY, counters_at_rest(client, name)
    sent = _send(network, 3 * overload.FLOWS, 0, 3 * overload.FLOWS / rate)
    counters_at_rest(client, name)
    steady, start = int(rate * seconds), _arrived(network)
    sent += _send(network, steady, int((load * _CAPACITY - rate) * seconds), seconds)
    after = counters_at_rest(client, name)
    if after.forwarded + after.dropped - before.packets != sent:
        raise AssertionError("some packets were neither forwarded nor counted as dropped")
    packets, size = _arrived(network) - start
    return float(size - _NEW_SIZE * packets) / steady


def _send(network: Network, steady: int, new: int, seconds: float) -> int:
    parts = [overload.established(np.arange(steady) % overload.FLOWS, _STEADY_SIZE)]
    parts.append(np.pad(overload.new_flows(new, _NEW_SIZE), ((0, 0), (0, 1))))
    random = np.random.default_rng(1)
    times = [random.integers(int(seconds * SECOND), size=len(part)) for part in parts]
    batch, order = overload.merged(parts, times)
    for field in ("captured", "wire"):
        descriptor_array(batch)[field][order >= steady] = _NEW_SIZE
    transmitter = Transmitter(network.ends["sender"])
    with transmitter.socket:
        transmitter.play([batch])
    return transmitter.sent


def _arrived(network: Network) -> np.ndarray:
    counts = network.ends["receiver"].link("eth0").get_attr("IFLA_STATS64")
    return np.array([counts["rx_packets"], counts["rx_bytes"]])
