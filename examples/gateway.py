"""An NF whose tables a controller fills: a filter, hosts, routes, and a meter for each class."""

from lateen import (
    Action,
    Address,
    Color,
    Counter,
    Flow4,
    Meter,
    NetworkFunction,
    Packet,
    PrefixTable,
    Rate,
    Record,
    Settings,
    Table,
    TernaryTable,
    Verdict,
    drop,
    forward,
    u8,
    u48,
)


class Send(Action):
    mac: u48

    def run(self, packet: Packet) -> Verdict:
        packet.ethernet.dst = self.mac
        return forward()


class Ask(Action):
    def run(self, packet: Packet) -> Verdict:
        return packet.to_controller()


class Rule(Record):
    allow: bool


class Subscriber(Record):
    tier: u8


class Gateway(NetworkFunction):
    class Config(Settings):
        subscribers: int = 1 << 16

    def __init__(self, config: Config) -> None:
        self.filter = TernaryTable(Flow4, Rule, size=64, ranges=["dst_port"])
        self.subscribers = Table(Address, Subscriber, size=config.subscribers)
        self.routes = PrefixTable(Address, [Send, Ask], size=256, default=Ask())
        self.routes.add("198.18.0.0/15", Send(0x02_00_00_00_00_FE))
        self.usage = Counter(256)
        self.limits = Meter(Rate(10**9), size=256, unit="packets")

    def process(self, packet: Packet) -> Verdict:
        if not packet.ipv4.valid:
            return forward()
        rule = self.filter.lookup(packet.flow4)
        if rule is not None and not rule.allow:
            return drop("filtered")
        subscriber = self.subscribers.lookup(packet.ip.src)
        tier = 0 if subscriber is None else subscriber.tier
        self.usage.count(packet, tier)
        if self.limits.mark(packet, tier) == Color.RED:
            return drop("over rate")
        return self.routes.apply(packet.ip.dst, packet)
