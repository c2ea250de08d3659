"""A VXLAN endpoint (RFC 7348), as a bump in the wire between one segment and the underlay."""

from ipaddress import IPv4Address

from lateen import (
    Flow,
    Hash,
    Header,
    NetworkFunction,
    Packet,
    Settings,
    Table,
    Verdict,
    drop,
    forward,
    u8,
    u24,
    u32,
    u48,
)

VXLAN_PORT, HAS_VNI, GROUP_BIT, DYNAMIC_PORTS = 4789, 0x08, 1 << 40, 0xC000


class Vxlan(Header):
    flags: u8
    reserved: u24
    vni: u24
    more_reserved: u8


class Overlay(Packet):
    vxlan: Vxlan

    def parse(self) -> None:
        if self.udp.dst_port == VXLAN_PORT:
            self.vxlan.extract(self.udp.end)


class Endpoint(NetworkFunction):
    """Carry a segment's frames in VXLAN, and learn which endpoint has each MAC address."""

    class Config(Settings):
        vni: u24 = 1
        local: IPv4Address = IPv4Address("192.0.2.1")
        #: It gets broadcasts, and frames for addresses that have not been learned.
        remote: IPv4Address = IPv4Address("192.0.2.2")
        local_mac: str = "02:00:00:00:01:01"
        gateway_mac: str = "02:00:00:00:01:02"

    def __init__(self, config: Config) -> None:
        self.vni, self.local, self.remote = config.vni, int(config.local), int(config.remote)
        self.macs = [int(m.replace(":", ""), 16) for m in (config.local_mac, config.gateway_mac)]
        self.endpoints = Table(u48, u32, size=1 << 16, idle=300)
        self.entropy = Hash(Flow)

    def process(self, packet: Overlay) -> Verdict:
        if packet.ethernet.dst == self.macs[0] or packet.ethernet.src == self.macs[1]:
            return self.unwrap(packet)
        remote = self.endpoints.peek(packet.ethernet.dst)
        # The source port spreads the segment's flows over the underlay's paths.
        ports = DYNAMIC_PORTS | self.entropy(packet.flow) >> 18, VXLAN_PORT
        packet.encapsulate_frame_ipv4(self.local, remote or self.remote, packet.vxlan, ports)
        packet.vxlan.flags, packet.vxlan.vni = HAS_VNI, self.vni
        packet.ethernet.src, packet.ethernet.dst = self.macs[0], self.macs[1]
        return forward()

    def unwrap(self, packet: Overlay) -> Verdict:
        if packet.ipv4.dst != self.local or not packet.vxlan.flags & HAS_VNI:
            return drop("not VXLAN for this endpoint")
        if packet.vxlan.vni != self.vni:
            return drop("another segment")
        remote, sender = packet.ipv4.src, packet.read(packet.vxlan.end + 6, u48)
        if not sender & GROUP_BIT and (self.endpoints.lookup(sender) or 0) != remote:
            self.endpoints.set(sender, remote)
        packet.decapsulate_frame(packet.vxlan.end)
        return forward()
