"""An IPv4 and IPv6 router between two links. It answers ARP and neighbour solicitations."""

from ipaddress import IPv4Interface, IPv6Address, IPv6Interface
from typing import Any

from scapy.layers import inet6, l2

import lateen as lt
from lateen import Address, Packet, Verdict, drop, forward, reply, u8, u16, u32, u48, u128

MAC, MAPPED = 0x02_00_00_00_FF_01, 0xFFFF << 32
ARP, REQUEST, ANSWER, SOLICITATION, ADVERTISEMENT = 0x0806, 1, 2, 135, 136


class Arp(lt.Header):
    kinds: u48
    operation: u16
    sender_mac: u48
    sender: u32
    target_mac: u48
    target: u32


class Discovery(lt.Header):
    target: u128
    option: u8
    option_words: u8
    mac: u48


class Routed(Packet):
    arp: Arp
    discovery: Discovery

    def parse(self) -> None:
        if self.ethertype == ARP:
            self.arp.extract(self.link_end)
        elif self.icmpv6.type in (SOLICITATION, ADVERTISEMENT) and self.ip.ttl == 255:
            self.discovery.extract(self.icmpv6.end)


class Hop(lt.Record):
    """A route's `address` is its gateway's, or 0 on the link."""

    port: u16
    address: Address


class Router(lt.NetworkFunction):
    """Route by longest prefix. Its controller asks for the neighbours that it lacks."""

    lan, wan = lt.Role(), lt.Role()

    class Config(lt.Settings):
        lan: tuple[IPv4Interface, IPv6Interface] = ("10.0.1.1/24", "2001:db8:1::1/64")  # type: ignore[assignment]
        wan: tuple[IPv4Interface, IPv6Interface] = ("10.0.2.1/24", "2001:db8:2::1/64")  # type: ignore[assignment]
        #: On the wan, one for each IP version.
        gateways: list[lt.IpAddress] = []

    def __init__(self, config: Config) -> None:
        self.links = {self.lan: config.lan, self.wan: config.wan}
        self.routes, self.own = lt.PrefixTable(Address, Hop), lt.Table(Hop, size=4)
        for port, addresses in self.links.items():
            for own in addresses:
                self.routes.add(own.network, Hop(port))
                self.own.add(Hop(port, lt.address(str(own.ip))))
        for gateway in config.gateways:
            everything = "0.0.0.0/0" if gateway.version == 4 else "::/0"
            self.routes.add(everything, Hop(self.wan, lt.address(str(gateway))))
        self.neighbours = lt.Table(Hop, u48, size=4096, idle=300)
        self.asked, self.wanted = lt.Table(Hop, size=256, idle=1), lt.RecordQueue(Hop, size=1024)

    def make_controller(self) -> "Resolver":
        return Resolver(self)

    def process(self, packet: Routed) -> Verdict:
        if packet.arp.valid:
            return self.answer_arp(packet, packet.arp)
        if packet.discovery.valid:
            return self.answer_discovery(packet, packet.discovery)
        if packet.ethernet.dst != MAC or not packet.ip.valid or packet.malformed:
            return drop("not for routing")
        route = self.routes.lookup(packet.ip.dst)
        if route is None:
            return drop("no route")
        if packet.ip.ttl <= 1:
            return drop("TTL expired")
        hop = Hop(route.port, packet.ip.dst if route.address == 0 else route.address)
        mac = self.neighbours.peek(hop)
        if mac is None:
            if self.asked.insert(hop) is not None:
                self.wanted.emit(hop)
            return packet.hold("no neighbour")
        packet.ethernet.src, packet.ethernet.dst = MAC, mac
        packet.ip.ttl -= 1
        return forward(hop.port)

    def answer_arp(self, packet: Routed, arp: Arp) -> Verdict:
        if Hop(packet.ingress_port, MAPPED | arp.target) not in self.own:
            return drop("another's address")
        self.neighbours.set(Hop(packet.ingress_port, MAPPED | arp.sender), arp.sender_mac)
        if arp.operation != REQUEST:
            return drop("learnt")
        arp.target, arp.sender, arp.operation = arp.sender, arp.target, ANSWER
        arp.target_mac, arp.sender_mac = arp.sender_mac, MAC
        packet.ethernet.dst, packet.ethernet.src = packet.ethernet.src, MAC
        return reply()

    def answer_discovery(self, packet: Routed, message: Discovery) -> Verdict:
        if packet.icmpv6.type == ADVERTISEMENT:
            self.neighbours.set(Hop(packet.ingress_port, message.target), message.mac)
            return drop("learnt")
        if Hop(packet.ingress_port, message.target) not in self.own or packet.ip.src == 0:
            return drop("another's address")
        self.neighbours.set(Hop(packet.ingress_port, packet.ip.src), message.mac)
        # Its flags say that it is a router's, was solicited, and overrides.
        packet.icmpv6.type, packet.icmpv6.id = ADVERTISEMENT, 0xE000
        packet.ip.dst, packet.ip.src = packet.ip.src, message.target
        message.option, message.mac = 2, MAC
        packet.ethernet.dst, packet.ethernet.src = packet.ethernet.src, MAC
        return reply()


class Resolver(lt.Controller[Router]):
    def start(self, state: Any) -> None:
        self.runtime.subscribe(self.nf.wanted, self.ask)

    def ask(self, hops: Any) -> None:
        mac = MAC.to_bytes(6).hex(":")
        for port, high, low in hops[["port", "address.high", "address.low"]].tolist():
            host, (ipv4, ipv6) = IPv6Address(high << 64 | low), self.nf.links[port]
            if host.ipv4_mapped:
                ask = l2.ARP(hwsrc=mac, psrc=str(ipv4.ip), pdst=str(host.ipv4_mapped))
                frame = l2.Ether(src=mac, dst="ff:ff:ff:ff:ff:ff") / ask
            else:
                group = IPv6Address("ff02::1:ff00:0") + (low & 0xFFFFFF)
                frame = l2.Ether(src=mac, dst=f"33:33:{group.packed[12:].hex(':')}")
                frame /= inet6.IPv6(src=str(ipv6.ip), dst=str(group))
                frame /= inet6.ICMPv6ND_NS(tgt=str(host)) / inet6.ICMPv6NDOptSrcLLAddr(lladdr=mac)
            self.runtime.send(bytes(frame), port)
