"""Which packets the host tier takes when it cannot take them all.

Each packet has a *delay limit*: the longest queue that it may join. Those with the least are shed
first, and only as many as keep the queue that short, so the host stays busy and nothing oscillates.
A flow that is small beside those that fill the queue has no limit.
Admission control is written in the language, so that one text serves the NIC and the host.
"""

from dataplane.admission.state import (
    HALF_LIFE,
    INVITED,
    MAX_CLASSES,
    SEEN,
    THIS_HOST,
    AdmissionState,
    Level,
    Priority,
    Progress,
)
from dataplane.language.bits import MILLISECOND, Time, u8, u16, u32
from dataplane.language.function import NetworkFunction
from dataplane.language.packets.numbers import TcpFlag
from dataplane.language.packets.packet import Packet
from dataplane.language.state.register import Register
from dataplane.language.verdicts import Verdict, drop, forward
from dataplane.ports.forwarding.layout import BURST

NEW_FLOW, ESTABLISHED_FLOW = "overload: new flow", "overload: established flow"
REASONS = NEW_FLOW, ESTABLISHED_FLOW
#: Delay limits, in multiples of the target delay. New flows have up to 1.5.
_BACKLOG, ESTABLISHED, HEAVY = 6, 10, 2
#: The volumes of a flow that has about a hundredth of the packets, and a tenth.
_HUNDREDTH, _TENTH = 1 << HALF_LIFE - 6, 1 << HALF_LIFE - 3
#: A GSO packet counts as segments of about this size.
_SEGMENT = 1536
#: The reserve is one in so many of the host's packets, for sources that have opened few flows.
_ONE_IN, _FEW, _RESERVE_SAVED = 200, 16, 100 * MILLISECOND
#: Added to the mark of a packet that opens a flow, and so cannot show it to be established.
_OPENS = 1


class Admission(NetworkFunction):
    def __init__(self) -> None:
        self.state = AdmissionState()

    def admit(self, packet: Packet, mark: int, has_entry: bool) -> Verdict:
        state = self.state
        if state.level[0] == Level.CALM or not packet.ip.valid or self.is_for_this_host(packet):
            return forward()
        # Being resident shows only that a flow is busy, which a flood's can be too.
        is_moving = has_entry and self.is_only_held_back()
        is_new = not self.is_established(packet, mark, has_entry and not is_moving)
        packets = 1 + u16(packet.length // _SEGMENT)
        volume = state.add_volume(mark, is_new, packets)
        if is_new:
            return drop(NEW_FLOW) if self.is_flooded() and self.refuses(packet) else forward()
        if state.level[0] >= Level.ESTABLISHED_FLOWS and 4 * volume >= state.typical_volume():
            if is_moving:
                # It is done with the host as soon as it has nothing queued there.
                return drop(ESTABLISHED_FLOW)
            if state.wait() > self.limit_of(packet, volume) * state.target[0]:
                state.shed_at[Level.ESTABLISHED_FLOWS] = packet.time
                return drop(ESTABLISHED_FLOW)
        state.note_queued(volume, packets)
        return forward()

    def is_flooded(self) -> bool:
        """Not if all new flows together are less than one of the flows that fill the queue."""
        return self.state.new_volume() >= min(self.state.typical_volume(), _TENTH)

    def limit_of(self, packet: Packet, volume: int) -> int:
        priority = self.priority_of(packet)
        if volume >= _HUNDREDTH and not self.is_flooded():
            return HEAVY - 1 + priority
        return ESTABLISHED + 2 * priority

    def is_established(self, packet: Packet, mark: int, has_entry: bool) -> bool:
        if opens_a_connection(packet):
            return False
        state = self.state
        return has_entry or state.is_known(mark, packet.time) or state.has_note(mark, INVITED)

    def refuses(self, packet: Packet) -> bool:
        """Within a priority, a source that has opened fewer flows has a higher delay limit."""
        state, source, priority = self.state, packet.ip.src, self.priority_of(packet)
        openings = state.openings(source, packet.time)
        if state.wait() > (17 * priority + 17 - openings.bit_length()) * state.target[0] // 34:
            state.shed_at[Level.NEW_FLOWS] = packet.time
            if priority == Priority.LOW or openings >= _FEW or not self.take_reserve(packet.time):
                return True
        state.count_opening(source, packet.time)
        return False

    def take_reserve(self, now: int) -> bool:
        """Established flows that keep a queue standing must not shut every newcomer out."""
        paid_until = max(Time(self.state.reserve[0]), now - _RESERVE_SAVED)
        if paid_until > now:
            return False
        self.state.reserve[0] = paid_until + _ONE_IN * self.state.cost[0]
        return True

    def priority_of(self, packet: Packet) -> int:
        for number in range(MAX_CLASSES):
            if number >= self.state.class_count[0]:
                break
            rule = self.state.classes[number]
            dscp = packet.ipv4.dscp if packet.ipv4.valid else packet.ipv6.dscp
            if (
                rule.first_protocol <= packet.ip.protocol <= rule.last_protocol
                and rule.first_dscp <= dscp <= rule.last_dscp
                and rule.first_src <= packet.ip.src <= rule.last_src
                and rule.first_dst <= packet.ip.dst <= rule.last_dst
                and (
                    rule.first_port <= packet.dst_port <= rule.last_port
                    or rule.first_port <= packet.src_port <= rule.last_port
                )
            ):
                return rule.priority
        return Priority.NORMAL

    def is_for_this_host(self, packet: Packet) -> bool:
        return False

    def is_only_held_back(self) -> bool:
        return False


class NicAdmission(Admission):
    """It sees what the NF's program has given up, before that joins the queue."""

    def __init__(self) -> None:
        super().__init__()
        # It is told these four, and tells the port and the count of segments.
        self.has_entry, self.is_held_back = Register(bool), Register(bool)
        self.index, self.segment_size = Register(u32), Register(u16)
        self.port, self.segments = Register(u8), Register(u16)

    def process(self, packet: Packet) -> Verdict:
        self.port[0] = self.state.port_with(self.index[0])
        mark = self.state.mark_of(packet.flow)
        verdict = self.admit(packet, mark, self.has_entry[0])
        if verdict.forwarded:
            self.state.number_packet(mark)
        size, payload = self.segment_size[0], packet.tcp.end if packet.tcp.valid else packet.udp.end
        self.segments[0] = 1 + u32(packet.length - payload - 1) // size if size else 1
        return verdict

    def is_for_this_host(self, packet: Packet) -> bool:
        return self.state.is_routed[0] and self.state.hop_to(packet.ip.dst).port == THIS_HOST

    def is_only_held_back(self) -> bool:
        return self.is_held_back[0]


class HostAdmission(Admission):
    """It sees each burst as it arrives, and then what the NF has forwarded of it."""

    def __init__(self) -> None:
        super().__init__()
        self.has_nic = Register(bool)

    def process(self, packet: Packet) -> Verdict:
        state, row = self.state, self.state.row[0] % BURST
        state.row[0] = row + 1
        if state.is_leaving[0]:
            was_seen = state.progress[row] == Progress.SEEN
            state.progress[row] = self.learn(packet, state.marks[row], was_seen)
            return forward()
        mark = state.mark_of(packet.flow)
        state.marks[row] = mark | _OPENS * opens_a_connection(packet)
        if not self.has_nic[0]:
            return self.admit(packet, mark, False)
        # The NIC has admitted it, unless it joined the queue before overload was detected.
        is_backlog = state.level[0] != Level.CALM and state.wait() > _BACKLOG * state.target[0]
        if is_backlog and packet.ip.valid and not self.is_established(packet, mark, False):
            return self.admit(packet, mark, False)
        return forward()

    def learn(self, packet: Packet, noted: int, was_seen: bool) -> Progress:
        """A flow is established once it is answered, or has had two packets while there was room.

        A flood that nobody answers therefore stays new, however long it lasts.
        """
        state, mark = self.state, noted & ~_OPENS
        is_known = state.is_known(mark, packet.time)
        has_room = state.level[0] == Level.CALM and state.wait() <= state.target[0]
        progress = Progress.UNSEEN
        if noted & _OPENS == 0 and (
            is_known
            or state.has_note(mark, INVITED)
            or (has_room and (was_seen or state.has_note(mark, SEEN)))
        ):
            state.know(mark, packet.time)
            progress = Progress.KNOWN
        elif has_room:
            state.note(mark, SEEN)
            progress = Progress.SEEN
        if not is_known and packet.tcp_flags & TcpFlag.RST == 0:
            state.note(state.mark_of(packet.flow.reversed()), INVITED)
        return progress


def opens_a_connection(packet: Packet) -> bool:
    return packet.tcp_flags & (TcpFlag.SYN | TcpFlag.ACK) == TcpFlag.SYN
