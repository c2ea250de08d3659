"""A capture on a lab's link, through a deployed NF."""

import time
from dataclasses import asdict
from typing import Any

from controlplane.client import Client, Counters
from dataplane.ports.capture.reader import CaptureReader
from testbed.lab import topologies
from testbed.lab.daemon import Daemon
from testbed.lab.namespaces import Host, Lab
from testbed.lab.transmitter import Transmitter

# The most that veth allows, since captures hold packets from before segmentation.
_MTU = 65535


def replay_on_link(
    nf: str,
    settings: dict[str, Any],
    capture: str,
    *,
    speed: float,
    rate: int | None,
    seconds: float,
    target: str,
) -> dict[str, Any]:
    with CaptureReader(capture) as reader, Lab() as lab:
        network = topologies.star(lab, ["sender", "receiver"], quiet=True)
        for name, end in network.ends.items():
            end.set_link("eth0", mtu=_MTU)
            network.middle.set_link(name, mtu=_MTU)
        client = Daemon(lab.cleanup, network.middle).client
        client.deploy(nf, "lab", settings, target=target, ports=network.ports)
        transmitter = Transmitter(network.ends["sender"])
        with transmitter.socket:
            took = transmitter.play(reader.batches(), speed=speed, rate=rate, seconds=seconds)
        return {
            "sent": transmitter.sent,
            "unsent": dict(transmitter.unsent),
            "seconds": round(took, 6),
            **asdict(counters_at_rest(client, "lab")),
            "received": received_by(network.ends["receiver"]),
            "warnings": reader.warnings(),
        }


def counters_at_rest(client: Client, name: str) -> Counters:
    """Once the rings are empty."""
    before, after = None, client.counters(name)
    while after != before:
        time.sleep(0.05)
        before, after = after, client.counters(name)
    return after


def received_by(host: Host) -> int:
    return int(host.link("eth0").get_attr("IFLA_STATS64")["rx_packets"])
