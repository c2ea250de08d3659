"""What the live ports do to a packet that stays on the NIC. It is written in the language.

It is told what kind of common frame it has, and so reads the bytes without parsing them again.
A drop here only declines: the packet goes to the host, whose ports know every case.
"""

from dataplane.admission.state import THIS_HOST, AdmissionState
from dataplane.language.bits import IPV4_MAPPED, join128, u8, u16, u32, u48, u64
from dataplane.language.function import NetworkFunction
from dataplane.language.likelihood import rarely
from dataplane.language.packets.checksums import swapped
from dataplane.language.packets.flows import Flow
from dataplane.language.packets.numbers import EtherType, Protocol
from dataplane.language.packets.packet import Packet
from dataplane.language.state.register import Register
from dataplane.language.verdicts import Verdict, drop, forward
from dataplane.ports.kernel.layout import MAX_PORTS

_UNTAGGED = 14


class Frame:
    """Fields of IPv4 without options or of IPv6, and of TCP or UDP after it."""

    def __init__(self) -> None:
        self.start, self.is_ipv6 = Register(u8), Register(bool)
        #: The protocol, if such frames have one.
        self.only = Register(u8)

    def either(self, in_ipv4: int, in_ipv6: int) -> int:
        return self.start[0] + (in_ipv6 if self.is_ipv6[0] else in_ipv4)

    def protocol(self, packet: Packet) -> int:
        return self.only[0] or packet.read(self.either(9, 6), u8)

    def end(self, packet: Packet) -> int:
        return self.either(0, 40) + packet.read(self.either(2, 4), u16)

    def address(self, packet: Packet, in_ipv4: int, in_ipv6: int) -> int:
        place = self.either(in_ipv4, in_ipv6)
        if self.is_ipv6[0]:
            return join128(packet.read(place, u64), packet.read(place + 8, u64))
        return join128(0, IPV4_MAPPED | packet.read(place, u32))

    def dst(self, packet: Packet) -> int:
        return self.address(packet, 16, 24)

    def flow(self, packet: Packet) -> Flow:
        ports, src = packet.read(self.either(20, 40), u32), self.address(packet, 12, 8)
        return Flow(src, self.dst(packet), ports >> 16, ports, self.protocol(packet))

    def is_routable(self, packet: Packet) -> bool:
        if self.start[0] != _UNTAGGED or self.end(packet) > packet.captured_length:
            return False
        if packet.read(self.either(8, 7), u8) <= 1:
            return False
        if self.is_ipv6[0]:
            # In an `Address`, those in ::/64 could pass for IPv4's.
            return packet.read(12, u16) == EtherType.IPV6 and packet.read(_UNTAGGED + 24, u64) != 0
        return packet.read(12, u32) >> 8 == EtherType.IPV4 << 8 | 0x45

    def may_lack_checksum(self, packet: Packet) -> bool:
        """A sender that leaves the checksum to its NIC puts the pseudo-header's sum in its place.

        XDP is not told, and would rewrite that as if it were a checksum. The host is told.
        """
        first, segment = self.either(12, 8), self.either(20, 40)
        addresses = sum_of(packet, first, 8) if self.is_ipv6[0] else sum_of(packet, first, 2)
        protocol = self.protocol(packet)
        pseudo = folded(addresses + (protocol << 8) + swapped(self.end(packet) - segment, 2))
        if protocol == Protocol.TCP:
            return rarely(pseudo == swapped(packet.read(segment + 16, u16), 2))
        return rarely(pseudo == swapped(packet.read(segment + 6, u16), 2))

    def count_hop(self, packet: Packet) -> None:
        place = self.either(8, 7)
        packet.write(place, u8, packet.read(place, u8) - 1)
        if not self.is_ipv6[0]:
            checksum = packet.read(place + 2, u16) + 0x100
            packet.write(place + 2, u16, checksum + (checksum >= 0xFFFF))


class Wiring(NetworkFunction):
    """It runs before the NF does, and again if that forwards the packet."""

    def __init__(self) -> None:
        self.state, self.frame = AdmissionState(), Frame()
        self.is_routed, self.is_leaving = Register(bool), Register(bool)
        # These last for one packet.
        self.index, self.sender = Register(u32), Register(u48)
        self.origin, self.port = Register(u8), Register(u8)
        self.is_held_back, self.way_out = Register(bool), Register(u32)

    def process(self, packet: Packet) -> Verdict:
        is_done = self.leave(packet) if self.is_leaving[0] else self.arrive(packet)
        return forward() if is_done else drop("to the host")

    def arrive(self, packet: Packet) -> bool:
        state = self.state
        self.origin[0] = origin = state.port_with(self.index[0])
        if rarely(origin >= MAX_PORTS) or self.frame.may_lack_checksum(packet):
            return False
        # During an update, the admission state may have the next version's kind of ports.
        if rarely(state.is_routed[0] != self.is_routed[0]):
            return False
        self.sender[0] = packet.read(6, u48)
        if self.is_routed[0] and not self.is_passing_through(packet, origin % MAX_PORTS):
            return False
        if state.drained[0] != state.handed[0]:
            self.is_held_back[0] = state.is_queued(state.mark_of(self.frame.flow(packet)))
        return True

    def is_passing_through(self, packet: Packet, origin: int) -> bool:
        frame = self.frame
        return (
            packet.read(0, u48) == self.state.interfaces[origin].mac
            and frame.is_routable(packet)
            and (frame.is_ipv6[0] or folded(sum_of(packet, _UNTAGGED, 5)) == 0xFFFF)
            and self.state.hop_to(frame.dst(packet)).port != THIS_HOST
        )

    def leave(self, packet: Packet) -> bool:
        return self.route(packet) if self.is_routed[0] else self.bridge(packet)

    def bridge(self, packet: Packet) -> bool:
        self.port[0] = port = self.origin[0] & 1 ^ 1
        interface = self.state.interfaces[port]
        self.way_out[0] = interface.index
        # What is addressed to its sender may have to go back.
        fits = packet.captured_length <= interface.mtu + self.frame.start[0]
        return fits and packet.read(0, u48) != self.sender[0]

    def route(self, packet: Packet) -> bool:
        hop = self.state.hop_to(self.frame.dst(packet))
        if hop.port >= MAX_PORTS or not self.frame.is_routable(packet):
            return False
        interface = self.state.interfaces[hop.port % MAX_PORTS]
        self.port[0], self.way_out[0] = hop.port, interface.index
        self.frame.count_hop(packet)
        packet.write(0, u48, hop.mac)
        packet.write(6, u48, interface.mac)
        return packet.captured_length <= min(hop.mtu, interface.mtu) + _UNTAGGED


def sum_of(packet: Packet, start: int, count: int) -> int:
    """Of 32-bit words, in the processor's byte order."""
    total = 0
    for word in (0, 1, 2, 3, 4, 5, 6, 7):
        if word < count:
            total += swapped(packet.read(start + 4 * word, u32), 4)
    return total


def folded(total: int) -> int:
    """Below 2**48, the product's top word is the sum of the factor's, with the carries added in."""
    return u64(total * 0x0001_0001_0001_0001) >> 48
