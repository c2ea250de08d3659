"""The built-in hooks."""

from pydantic import Field

from lateen import (
    Duration,
    Flow,
    Hook,
    IpAddress,
    Packet,
    Port,
    Record,
    Register,
    Settings,
    Table,
    address,
    u32,
    u64,
)


class Volume(Record):
    packets: u64
    bytes: u64

    def add(self, packet: Packet) -> None:
        self.packets += 1
        self.bytes += packet.length


class Cause(Record):
    reason: u32


class Flows(Hook):
    """Count each flow's packets and bytes."""

    class Config(Settings):
        flows: int = Field(default=1 << 16, ge=1, le=1 << 22)
        idle: Duration = 60

    def __init__(self, config: Config) -> None:
        self.flows = Table(Flow, Volume, size=config.flows, idle=config.idle)

    def observe(self, packet: Packet) -> None:
        if packet.ip.valid and (volume := self.flows.get_or_insert(packet.flow)) is not None:
            volume.add(packet)


class Drops(Hook):
    """Count a deployment's drops, by reason and by flow."""

    class Dropped(Cause):
        flow: Flow

    Config = Flows.Config

    def __init__(self, config: Flows.Config) -> None:
        self.reasons = Table(Cause, Volume, size=1024)
        self.flows = Table(self.Dropped, Volume, size=config.flows, idle=config.idle)

    def observe(self, packet: Packet) -> None:
        if self.reason == 0:
            return
        if (total := self.reasons.get_or_insert(Cause(self.reason))) is not None:
            total.add(packet)
        if (own := self.flows.get_or_insert(self.Dropped(self.reason, packet.flow))) is not None:
            own.add(packet)


class Sample(Hook):
    """Pass packets to a capture."""

    class Config(Settings):
        #: One in so many of the packets that match.
        every: int = Field(default=1, ge=1, le=1 << 31)
        #: Either end's.
        host: IpAddress | None = None
        port: Port | None = None
        dropped: bool = False

    def __init__(self, config: Config) -> None:
        self.config: Sample.Config = config
        self.host = None if config.host is None else address(config.host)
        self.passed = Register(u32)

    def observe(self, packet: Packet) -> None:
        if self.matches(packet):
            if self.passed[0] == 0:
                self.sample()
            self.passed[0] = (self.passed[0] + 1) % self.config.every

    def matches(self, packet: Packet) -> bool:
        if self.host is not None and packet.ip.src != self.host and packet.ip.dst != self.host:
            return False
        port = self.config.port
        if port is not None and packet.src_port != port and packet.dst_port != port:
            return False
        return self.reason != 0 or not self.config.dropped
