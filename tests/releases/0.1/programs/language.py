"""NFs of one's own and built-in ones, under the harness."""

from scapy.layers.inet import IP, TCP, UDP

from dataplane import (
    Action,
    Address,
    Header,
    NetworkFunction,
    Packet,
    PrefixTable,
    Settings,
    Table,
    bits,
    drop,
    forward,
    u8,
    u16,
)
from dataplane.testing import Harness, Result
from nf.firewall import Firewall
from nf.flowmeter import FlowMeter
from nf.hooks import Drops, Flows, Sample
from nf.lb import Lb
from nf.limiter import Limiter
from nf.nat import Nat
from nf.natlb import NatLb
from nf.nids import Nids
from nf.passthrough import Passthrough
from nf.sketch import Sketch


class Mark(Header):
    kind: bits(2)
    number: bits(6)


class Marked(Packet):
    mark: Mark

    def parse(self):
        self.mark.extract(self.udp.end)


class SetTtl(Action):
    ttl: u8

    def run(self, packet):
        packet.ip.ttl = self.ttl
        return forward()


class Own(NetworkFunction):
    class Config(Settings):
        closed: list[u16] = []

    def __init__(self, config):
        self.closed = Table(u16, size=8)
        for port in config.closed:
            self.closed.add(port)
        self.routes = PrefixTable(Address, SetTtl, default=SetTtl(9))
        self.routes.add("192.0.2.0/24", SetTtl(3))

    def process(self, packet: Marked):
        if packet.dst_port in self.closed or packet.mark.kind == 3:
            return drop("closed")
        return self.routes.apply(packet.ip.dst, packet)


OUT = IP(src="10.0.0.2", dst="192.0.2.1")
own = Harness(Own, closed="23, 25")
assert own.send(OUT / UDP(dport=53) / b"\x01").packet.ttl == 3
assert own.send(OUT / UDP(dport=53) / b"\xc0").reason == "closed"
assert own.send(OUT / UDP(dport=25)) == Result("closed", None, None)
assert own.drops == {"closed": 2}

nat = Harness(Nat, target="python", seed=1, public="203.0.113.1", sessions=8)
assert nat.send(OUT / UDP()).packet.src == "203.0.113.1"
nat.wait(301)
assert nat.send(IP(src="192.0.2.1", dst="203.0.113.1") / UDP()).reason == "no mapping"

services = [{"vip": "192.0.2.1", "port": 80, "backends": ["10.1.0.1", "10.1.0.2"]}]
for balancer in (Lb, NatLb):
    harness = Harness(balancer, services=services, connections=8, maglev_size=13)
    harness.nf.set_status("10.1.0.1", "draining")
    assert harness.send(OUT / TCP(dport=80)).packet.dst == "10.1.0.2"

sketch = Harness(Sketch, width=64)
sketch.send(OUT / UDP())
assert sketch.nf.report()["heaviest flows"][0]["packets (estimated)"] == 1
for function in (Firewall, FlowMeter, Limiter, Nids, Passthrough):
    assert Harness(function).send(OUT / UDP()).forwarded
assert all(hook(hook.Config()).observe for hook in (Drops, Flows, Sample))
