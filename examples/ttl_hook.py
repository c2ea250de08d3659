"""A hook of one's own: `lateen hook add examples/ttl_hook.py -i eth0`."""

from lateen import Counter, Hook, Packet, Settings


class Ttls(Hook):
    """Count packets by TTL, and sample those that are about to expire."""

    def __init__(self, config: Settings) -> None:
        self.by_ttl = Counter(256)

    def observe(self, packet: Packet) -> None:
        if packet.ip.valid:
            self.by_ttl.count(packet, packet.ip.ttl)
            if packet.ip.ttl <= 1:
                self.sample()
