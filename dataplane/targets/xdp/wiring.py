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
from dataplane.language.packets.numbers import EtherType, Protocol, TcpFlag
from dataplane.language.packets.packet import Packet
from dataplane.language.port_map import MAX_PORT_NUMBER, MAX_PORTS
from dataplane.language.state.register import Register
from dataplane.language.verdicts import Verdict, drop, forward

_UNTAGGED = 14
#: PSH is only in the last, but tells an NF nothing.
_IN_EVERY_SEGMENT = int(TcpFlag.ACK | TcpFlag.PSH | TcpFlag.ECE)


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

    def pseudo_header_sum(self, packet: Packet) -> int:
        first, segment = self.either(12, 8), self.either(20, 40)
        addresses = sum_of(packet, first, 8) if self.is_ipv6[0] else sum_of(packet, first, 2)
        rest = (self.protocol(packet) << 8) + swapped(self.end(packet) - segment, 2)
        return swapped(folded(addresses + rest), 2)

    def may_lack_checksum(self, packet: Packet) -> bool:
        """A sender that leaves the checksum to its NIC puts the pseudo-header's sum there."""
        if self.protocol(packet) == Protocol.TCP:
            return self.pseudo_header_sum(packet) == packet.read(self.either(36, 56), u16)
        return self.pseudo_header_sum(packet) == packet.read(self.either(26, 46), u16)

    def leave_checksum_to_offload(self, packet: Packet) -> None:
        if self.protocol(packet) == Protocol.TCP:
            packet.write(self.either(36, 56), u16, self.pseudo_header_sum(packet))
        else:
            packet.write(self.either(26, 46), u16, self.pseudo_header_sum(packet))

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
        #: As the NF has them: the number of the packet's port, and its way.
        self.ingress, self.way = Register(u16), Register(u16)
        self.is_held_back, self.way_out = Register(bool), Register(u32)
        #: At XDP, whether the frame lies in several buffers.
        self.has_frags = Register(bool)
        # At tc, it is told whether any checksum is left to offload, and the size of segments.
        self.is_at_tc, self.is_partial = Register(bool), Register(bool)
        self.lacks_checksum, self.segment_size = Register(bool), Register(u16)
        #: Of a GSO packet: the size of each segment's headers, and how many follow the first.
        self.headers, self.more = Register(u8), Register(u16)

    def process(self, packet: Packet) -> Verdict:
        is_done = self.leave(packet) if self.is_leaving[0] else self.arrive(packet)
        return forward() if is_done else drop("to the host")

    def arrive(self, packet: Packet) -> bool:
        state = self.state
        self.origin[0] = origin = state.port_with(self.index[0])
        if rarely(origin >= MAX_PORTS) or not self.knows_offloads(packet):
            return False
        # During an update, the admission state may have the next version's kind of ports.
        if rarely(state.is_routed[0] != self.is_routed[0]):
            return False
        self.sender[0] = packet.read(6, u48)
        self.ingress[0] = state.interfaces[origin % MAX_PORTS].number
        if self.is_routed[0] and not self.is_passing_through(packet, origin % MAX_PORTS):
            return False
        if state.drained[0] != state.handed[0]:
            self.is_held_back[0] = state.is_queued(state.mark_of(self.frame.flow(packet)))
        return True

    def knows_offloads(self, packet: Packet) -> bool:
        frame, size = self.frame, self.segment_size[0]
        if not self.is_at_tc[0]:
            # XDP is not told, and would rewrite the sum as if it were a checksum. The host is told.
            return not rarely(frame.may_lack_checksum(packet))
        self.lacks_checksum[0] = self.is_partial[0] and frame.may_lack_checksum(packet)
        if size == 0:
            return True
        # Large UDP may be a tunnel's, whose segments have more headers.
        if frame.protocol(packet) != Protocol.TCP or not self.lacks_checksum[0]:
            return False
        self.headers[0] = frame.either(20, 40) + 4 * (packet.read(frame.either(32, 52), u8) >> 4)
        self.more[0] = u16(packet.captured_length - self.headers[0] - 1) // size
        return packet.read(frame.either(33, 53), u8) & ~_IN_EVERY_SEGMENT == 0

    def length_on_wire(self, packet: Packet) -> int:
        return self.headers[0] + self.segment_size[0] if self.more[0] else packet.captured_length

    def is_passing_through(self, packet: Packet, origin: int) -> bool:
        frame = self.frame
        return (
            packet.read(0, u48) == self.state.interfaces[origin].mac
            and frame.is_routable(packet)
            and (frame.is_ipv6[0] or folded(sum_of(packet, _UNTAGGED, 5)) == 0xFFFF)
            and self.state.hop_to(frame.dst(packet)).port != THIS_HOST
        )

    def leave(self, packet: Packet) -> bool:
        if self.lacks_checksum[0]:
            self.frame.leave_checksum_to_offload(packet)
        if way := self.way[0]:
            number = (way - 1) % (MAX_PORT_NUMBER + 1)
            port = self.state.places[number] % MAX_PORTS
            return self.send(packet, port) and self.state.interfaces[port].number == number
        return self.route(packet) if self.is_routed[0] else self.bridge(packet)

    def bridge(self, packet: Packet) -> bool:
        peer = self.state.interfaces[self.origin[0] % MAX_PORTS].peer
        # What is addressed to its sender may have to go back.
        return self.send(packet, peer % MAX_PORTS) and packet.read(0, u48) != self.sender[0]

    def send(self, packet: Packet, port: int) -> bool:
        interface = self.state.interfaces[port]
        self.port[0], self.way_out[0] = port, interface.index
        if rarely(self.has_frags[0]) and not interface.sends_frags:
            return False
        return self.length_on_wire(packet) <= interface.mtu + self.frame.start[0]

    def route(self, packet: Packet) -> bool:
        hop = self.state.hop_to(self.frame.dst(packet))
        if hop.port >= MAX_PORTS or not self.frame.is_routable(packet):
            return False
        interface = self.state.interfaces[hop.port % MAX_PORTS]
        self.port[0], self.way_out[0] = hop.port, interface.index
        if rarely(self.has_frags[0]) and not interface.sends_frags:
            return False
        self.frame.count_hop(packet)
        packet.write(0, u48, hop.mac)
        packet.write(6, u48, interface.mac)
        return self.length_on_wire(packet) <= min(hop.mtu, interface.mtu) + _UNTAGGED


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
