"""The uplink of a mobile core: take packets out of GTP-U (3GPP TS 29.281), and meter each user."""

from lateen import (
    Header,
    NetworkFunction,
    Packet,
    Rate,
    Report,
    Settings,
    Table,
    TokenBucket,
    Verdict,
    drop,
    forward,
    u1,
    u3,
    u8,
    u16,
    u32,
    u64,
)

GTPU_PORT, G_PDU = 2152, 255


class Gtp(Header):
    version: u3
    is_gtp: u1
    spare: u1
    has_extension: u1
    has_sequence: u1
    has_number: u1
    type: u8
    length: u16
    teid: u32


class Tunnelled(Packet):
    gtp: Gtp

    def parse(self) -> None:
        if self.udp.dst_port == GTPU_PORT and self.gtp.extract(self.udp.end):
            self.find_load(self.gtp)

    def find_load(self, gtp: Gtp) -> None:
        # Any one flag brings all three optional fields. The last names the first extension.
        end = gtp.end + 4 * (gtp.has_extension | gtp.has_sequence | gtp.has_number)
        for _ in range(8):
            if not gtp.has_extension or self.read(end - 1, u8) == 0:
                self.inner.extract(end)
                return
            end += 4 * self.read(end, u8)


class Subscriber(TokenBucket):
    bytes: u64


class Uplink(NetworkFunction):
    """Decapsulate GTP-U, and police each tunnel to a rate."""

    class Config(Settings):
        bytes_per_second: int = 1_250_000
        subscribers: int = 1 << 20

    def __init__(self, config: Config) -> None:
        self.subscribers = Table(u32, Subscriber, size=config.subscribers, idle=300)
        self.rate = Rate(config.bytes_per_second)

    def process(self, packet: Tunnelled) -> Verdict:
        gtp = packet.gtp
        if gtp.version != 1 or not gtp.is_gtp or gtp.type != G_PDU:
            return forward()
        if packet.ip.is_fragment:
            return drop("fragmented tunnel")
        if not packet.inner.ip.valid:
            return drop("no IP inside")
        subscriber = self.subscribers.get_or_insert(gtp.teid)
        if subscriber is None:
            return drop("table full")
        if not subscriber.take(self.rate, packet.time, cost=packet.inner.ip.length):
            return drop("over rate")
        subscriber.bytes += packet.inner.ip.length
        packet.decapsulate()
        return forward()

    def report(self) -> Report:
        busiest = sorted(self.subscribers.items(), key=lambda item: -item[1].bytes)[:3]
        return {"busiest": [{"teid": teid, "bytes": each.bytes} for teid, each in busiest]}
