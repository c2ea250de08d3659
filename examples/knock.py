"""Port knocking: a host may reach SSH only after it has knocked on the right ports in turn."""

from lateen import (
    Address,
    Counter,
    Duration,
    NetworkFunction,
    Packet,
    Port,
    Record,
    Settings,
    Table,
    Verdict,
    drop,
    forward,
    u8,
)


class Progress(Record):
    knocks: u8


class Knock(NetworkFunction):
    """Hide a TCP port behind a sequence of UDP knocks."""

    class Config(Settings):
        guarded: Port = 22
        sequence: list[Port] = [7000, 8000, 9000]
        open_for: Duration = 30

    def __init__(self, config: Config) -> None:
        self.guarded = config.guarded
        self.sequence = config.sequence
        self.hosts = Table(Address, Progress, size=100_000, idle=config.open_for)
        self.admitted = Counter()

    def process(self, packet: Packet) -> Verdict:
        if packet.udp.valid and packet.udp.dst_port in self.sequence:
            return self.knock(packet)
        if packet.tcp.valid and packet.tcp.dst_port == self.guarded:
            host = self.hosts.lookup(packet.ip.src)
            if host is None or host.knocks < len(self.sequence):
                return drop("has not knocked")
            self.admitted.count(packet)
        return forward()

    def knock(self, packet: Packet) -> Verdict:
        host = self.hosts.get_or_insert(packet.ip.src)
        if host is None:
            return drop("table full")
        step = host.knocks
        if step < len(self.sequence):
            host.knocks = step + 1 if packet.udp.dst_port == self.sequence[step] else 0
        return drop("knock")
