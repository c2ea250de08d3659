"""What the live ports do to a packet that stays on the NIC. It is written in the language.

A drop here only declines: the packet goes to the host, whose ports know every case.
"""

from dataplane.language.bits import u8, u16, u32, u48
from dataplane.language.function import NetworkFunction
from dataplane.language.packets.checksums import swapped
from dataplane.language.packets.numbers import Protocol
from dataplane.language.packets.packet import Packet
from dataplane.language.state.register import Register
from dataplane.language.verdicts import Verdict, drop, forward
from dataplane.ports.live.layout import MAX_PORTS
from dataplane.targets.gate.lobby import THIS_HOST, Lobby


class Wiring(NetworkFunction):
    """It runs on a common frame before the NF does, and again if that forwards it."""

    def __init__(self) -> None:
        self.lobby = Lobby()
        self.is_leaving = Register(bool)
        # These last for one packet.
        self.index, self.sender = Register(u32), Register(u48)
        self.origin, self.port = Register(u8), Register(u8)
        self.is_held_back, self.way_out = Register(bool), Register(u32)

    def process(self, packet: Packet) -> Verdict:
        is_done = self.leave(packet) if self.is_leaving[0] else self.arrive(packet)
        return forward() if is_done else drop("to the host")

    def arrive(self, packet: Packet) -> bool:
        lobby = self.lobby
        self.origin[0] = origin = lobby.port_with(self.index[0])
        if origin >= MAX_PORTS or may_lack_checksum(packet):
            return False
        if not lobby.is_routed[0]:
            self.sender[0] = packet.ethernet.src
        elif not self.is_passing_through(packet, origin % MAX_PORTS):
            return False
        if lobby.drained[0] != lobby.handed[0]:
            self.is_held_back[0] = lobby.is_queued(lobby.mark_of(packet.flow))
        return True

    def is_passing_through(self, packet: Packet, origin: int) -> bool:
        return (
            packet.ethernet.dst == self.lobby.interfaces[origin].mac
            and is_routable(packet)
            and (packet.ipv6.valid or folded(sum_of(packet, packet.ip.start, 5)) == 0xFFFF)
            and self.lobby.hop_to(packet.ip.dst).port != THIS_HOST
        )

    def leave(self, packet: Packet) -> bool:
        return self.route(packet) if self.lobby.is_routed[0] else self.bridge(packet)

    def bridge(self, packet: Packet) -> bool:
        interface = self.lobby.interfaces[self.origin[0] & 1 ^ 1]
        self.port[0], self.way_out[0] = self.origin[0] ^ 1, interface.index
        # What is addressed to its sender may have to go back.
        fits = packet.captured_length <= interface.mtu + packet.link_end
        return fits and packet.ethernet.dst != self.sender[0]

    def route(self, packet: Packet) -> bool:
        hop = self.lobby.hop_to(packet.ip.dst)

        if hop.port >= MAX_PORTS or not is_routable(packet):
            return False
        interface = self.lobby.interfaces[hop.port % MAX_PORTS]
        self.port[0], self.way_out[0] = hop.port, interface.index
        packet.ip.ttl -= 1
        packet.ethernet.dst, packet.ethernet.src = hop.mac, interface.mac
        return packet.captured_length <= min(hop.mtu, interface.mtu) + packet.link_end


def is_routable(packet: Packet) -> bool:
    # In an `Address`, the IPv6 addresses in ::/64 could pass for IPv4's.
    is_ipv4_alike = packet.ipv6.valid and packet.ipv6.dst >> 64 == 0
    is_whole = packet.ip.end <= packet.captured_length
    return is_whole and packet.ip.ttl > 1 and not (packet.vlan.valid or is_ipv4_alike)


def may_lack_checksum(packet: Packet) -> bool:
    """A sender that leaves the checksum to its NIC puts the pseudo-header's sum in its place.

    XDP is not told, and would rewrite that as if it were a checksum. The host is told.
    """
    ip = packet.ip
    is_ipv4 = packet.ipv4.valid
    addresses = sum_of(packet, ip.start + 12, 2) if is_ipv4 else sum_of(packet, ip.start + 8, 8)
    rest = swapped(ip.protocol, 2) + swapped(ip.end - ip.payload, 2)
    checksum = packet.tcp.checksum if ip.protocol == Protocol.TCP else packet.udp.checksum
    return folded(addresses + rest) == swapped(checksum, 2)


def sum_of(packet: Packet, start: int, words: int) -> int:
    """Of 32-bit words, in the processor's byte order."""
    first = swapped(packet.read(start, u32), 4)
    return first if words == 1 else first + sum_of(packet, start + 4, words - 1)


def folded(total: int) -> int:
    return u16(total * 0x0001_0001_0001_0001 % (1 << 64) >> 48)
