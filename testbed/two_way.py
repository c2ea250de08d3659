"""`--two-way`: make the replies in a capture cross the NF too.

A capture taken inside a network holds replies addressed to private hosts, which a NAT would never
see. This wrapper notes how the NF rewrote each flow, and addresses the flow's replies to match, as
the other end would have. It is an NF itself, so it is compiled with the one that it wraps.
"""

from dataplane import (
    Address,
    Counter,
    Datagram,
    Flow,
    Fragmented,
    NetworkFunction,
    Packet,
    Protocol,
    Record,
    Table,
    Verdict,
)

MAX_FLOWS = 1 << 22
# Longer than a NAT keeps an idle TCP connection.
IDLE = 3 * 3600


class Reply(Record):
    sent_as: Flow


class Ends(Record):
    src: Address
    dst: Address


class TwoWay(NetworkFunction):
    _inner_path = "nf."

    def __init__(self, nf: NetworkFunction) -> None:
        self.nf, self._port_map, self._has_egress = nf, nf._port_map, nf._has_egress
        self.replies = Table(Flow, Reply, size=MAX_FLOWS, idle=IDLE)
        self.reply_fragments = Table(Fragmented, Ends, size=1 << 16, idle=30)
        #: Packets whose replies cannot be readdressed, because a table was full.
        self.forgotten = Counter()

    @property
    def _title(self) -> str:
        return self.nf._title

    def packet_class(self) -> type[Packet]:
        return self.nf.packet_class()

    def _egress_stage(self, packet: Packet) -> Verdict:
        return self.nf._egress_stage(packet)

    def _parse_copy(self, packet: Packet) -> None:
        self.nf._parse_copy(packet)

    def process(self, packet: Packet) -> Verdict:
        arrived, length = packet.flow, packet.length
        may_get_replies = packet.ip.valid and not self.readdress(packet, arrived)
        verdict = self.nf.process(packet)
        # A packet of another length was put in a tunnel or taken out of one, not rewritten.
        if may_get_replies and verdict.forwarded and packet.length == length:
            self.remember(packet, arrived)
        return verdict

    def remember(self, packet: Packet, arrived: Flow) -> None:
        sent = packet.flow
        if sent == arrived or not names_its_flow(packet):
            return
        reply = self.replies.get_or_insert(arrived.reversed())
        if reply is None:
            self.forgotten.count(packet)
        else:
            reply.sent_as = sent.reversed()

    def readdress(self, packet: Packet, flow: Flow) -> bool:
        """Return whether the packet is a reply."""
        if packet.ip.is_later_fragment:
            ends = self.reply_fragments.lookup(Fragmented.of(packet))
            if ends is not None:
                packet.ip.src, packet.ip.dst = ends.src, ends.dst
            return ends is not None
        is_error = packet.is_icmp_error
        if is_error:
            flow = packet.inner.flow.reversed()
        reply = self.replies.lookup(flow)
        if reply is None or packet.malformed or packet.ip.dst != flow.dst:
            return False
        wanted = reply.sent_as
        if is_error:
            rewrite(packet.inner, wanted.reversed())
        # An error may come from a router on the way, whose address stays.
        src = wanted.src if packet.ip.src == flow.src else packet.ip.src
        if packet.ip.is_fragment:
            self.remember_fragment(packet, Ends(src, wanted.dst))
        rewrite(packet, Flow(src, wanted.dst, wanted.src_port, wanted.dst_port, 0))
        return True

    def remember_fragment(self, packet: Packet, wanted: Ends) -> None:
        ends = self.reply_fragments.get_or_insert(Fragmented.of(packet))
        if ends is None:
            self.forgotten.count(packet)
        else:
            ends.src, ends.dst = wanted.src, wanted.dst


def rewrite(datagram: Datagram, flow: Flow) -> None:
    datagram.ip.src, datagram.ip.dst = flow.src, flow.dst
    datagram.src_port, datagram.dst_port = flow.src_port, flow.dst_port


def names_its_flow(packet: Packet) -> bool:
    if packet.ip.is_later_fragment or packet.is_icmp_error:
        return False
    if packet.ip.protocol in (Protocol.TCP, Protocol.UDP, Protocol.ICMP, Protocol.ICMPV6):
        return packet.ports.valid or packet.icmp.valid or packet.icmpv6.valid
    return True
