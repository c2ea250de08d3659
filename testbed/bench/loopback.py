"""Packets that go round and round through a deployment, which keeps it busy without a sender."""

import time

from testbed.lab.daemon import Daemon
from testbed.lab.namespaces import Lab
from testbed.lab.transmitter import Transmitter
from testbed.traffic import Traffic

_PACKETS = 4096


class Loopback:
    """A `limiter` that lets all pass, whose two ports are the ends of one veth pair."""

    def __init__(self, lab: Lab) -> None:
        host = lab.host("the loopback")
        host.sysctl("ipv6/conf/default/disable_ipv6", 1)
        lab.connect(host, "first", host, "second")
        self.client = Daemon(lab.cleanup, host).client
        self.client.deploy("limiter", "loop", {"rate": 10**9}, ports={"a": "first", "b": "second"})
        # Its packets keep a queue standing, on purpose.
        self.client.overload("loop", {"shed": False})
        self.table = self.client.table("loop", "buckets")
        transmitter = Transmitter(host, "first")
        with transmitter.socket:
            transmitter.play(Traffic(packets=_PACKETS, flows=_PACKETS, size=60).batches())

    def delivered(self) -> tuple[int, float]:
        counters = self.client.counters("loop")
        assert not counters.dropped, f"packets have left the loopback: {counters.drops}"
        return counters.forwarded, time.perf_counter()
