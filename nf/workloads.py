"""The hook of the network monitor, for the host's end of each pod's interface."""

from lateen import (
    Address,
    Datagram,
    Ethernet,
    Flow,
    Hash,
    Header,
    Hook,
    Packet,
    Record,
    Register,
    Settings,
    Table,
    TcpFlag,
    Time,
    u8,
    u16,
    u32,
    u64,
)

#: The monitor's own probes have it at one end.
PROBE_PORT = 9644
#: IANA's, and the one that Linux, flannel and Cilium use.
VXLAN_PORTS = (4789, 8472)
PAIRS, PODS, STREAMS = 2048, 1024, 1 << 15
# SCTP's chunks, of RFC 9260 and RFC 8260.
_DATA, _SACK, _ABORT, _I_DATA = 0, 3, 6, 64


class Vxlan(Header):
    flags: u32
    network: u32


class Tunnelled(Packet):
    vxlan: Vxlan
    inner_ethernet: Ethernet

    def parse(self) -> None:
        is_vxlan = self.udp.dst_port in VXLAN_PORTS and self.vxlan.extract(self.udp.end)
        if is_vxlan and self.inner_ethernet.extract(self.vxlan.end):
            self.inner.extract(self.inner_ethernet.end)


class Pair(Record):
    pod: Address
    peer: Address


class Tally(Record):
    """From the pod's side."""

    sent_packets: u64
    sent_bytes: u64
    received_packets: u64
    received_bytes: u64
    retransmissions: u64
    resets: u64
    round_trips: u64
    round_trip_ns: u64

    def add(self, other: "Tally") -> None:
        self.sent_packets += other.sent_packets
        self.sent_bytes += other.sent_bytes
        self.received_packets += other.received_packets
        self.received_bytes += other.received_bytes
        self.retransmissions += other.retransmissions
        self.resets += other.resets
        self.round_trips += other.round_trips
        self.round_trip_ns += other.round_trip_ns


class Segment(Record):
    """What TCP and SCTP have in common. SCTP numbers chunks where TCP numbers bytes."""

    #: The number after its last, if it has any to be acknowledged.
    end: u32 = 0
    has_data: bool = False
    #: The next number that its sender expects.
    ack: u32 = 0
    has_ack: bool = False
    opens: bool = False
    resets: bool = False


class Stream(Record):
    """What a pod has sent on a connection."""

    tag: u32
    end: u32
    #: The acknowledgement that is being timed, and since when; or 0.
    awaited: u32
    since: Time


class Workloads(Hook):
    """Count each pod's traffic by peer, with round trips, retransmissions and resets."""

    def __init__(self, config: Settings) -> None:
        self.pairs = Table(Pair, Tally, size=PAIRS)
        #: For packets whose pair found no room. The peer is 0.
        self.rest = Table(Pair, Tally, size=PODS)
        #: A newcomer takes another's place, so no number of flows can fill it.
        self.streams, self.hash = Register(Stream, STREAMS), Hash(Flow)

    def observe(self, packet: Tunnelled) -> None:
        if not packet.ip.valid or PROBE_PORT in (packet.src_port, packet.dst_port):
            return
        is_sent, flow = not self.is_outgoing, packet.flow
        pair = Pair(flow.src, flow.dst) if is_sent else Pair(flow.dst, flow.src)
        if packet.inner_ethernet.valid:
            flow, segment = packet.inner.flow, segment_of(packet, packet.inner)
        else:
            segment = segment_of(packet, packet)
        if is_sent:
            is_repeat = segment.has_data and self.repeats(self.hash(flow), segment, packet.time)
            news = Tally(1, packet.length, 0, 0, is_repeat, segment.resets, 0, 0)
        else:
            took = self.round_trip(self.hash(flow.reversed()), segment, packet.time)
            news = Tally(0, 0, 1, packet.length, 0, segment.resets, took > 0, took)
        if (tally := self.pairs.get_or_insert(pair)) is not None:
            tally.add(news)
        elif (rest := self.rest.get_or_insert(Pair(pair.pod, 0))) is not None:
            rest.add(news)

    def repeats(self, tag: int, segment: Segment, now: int) -> bool:
        stream = self.streams[tag % STREAMS]
        if stream.tag != tag or (segment.opens and segment.end != stream.end):
            self.streams[tag % STREAMS] = Stream(tag, segment.end, segment.end, now)
            return False
        if has_reached(stream.end, segment.end):
            # By Karn's rule: its acknowledgement could be for either copy.
            self.streams[tag % STREAMS] = Stream(tag, stream.end, 0, 0)
            return True
        awaited, since = (stream.awaited, stream.since) if stream.since else (segment.end, now)
        self.streams[tag % STREAMS] = Stream(tag, segment.end, awaited, since)
        return False

    def round_trip(self, tag: int, segment: Segment, now: int) -> int:
        """0, unless this ends one."""
        stream = self.streams[tag % STREAMS]
        is_timed = segment.has_ack and stream.tag == tag and stream.since != 0
        if not is_timed or not has_reached(segment.ack, stream.awaited):
            return 0
        self.streams[tag % STREAMS] = Stream(tag, stream.end, 0, 0)
        return max(now - stream.since, 0)


def has_reached(number: int, other: int) -> bool:
    return u32(number - other) < 1 << 31


def segment_of(packet: Packet, datagram: Datagram) -> Segment:
    if datagram.sctp.valid:
        return _sctp_segment(packet, datagram.sctp.end)
    tcp, flags = datagram.tcp, datagram.tcp_flags
    if not tcp.complete or flags & TcpFlag.RST:
        return Segment(resets=flags & TcpFlag.RST != 0)
    payload = datagram.ip.length - (datagram.ip.payload - datagram.ip.start) - 4 * tcp.data_offset
    size = max(payload, 0) + (flags & (TcpFlag.SYN | TcpFlag.FIN) != 0)
    acks, opens = flags & TcpFlag.ACK != 0, flags & TcpFlag.SYN != 0
    return Segment(tcp.seq + size, size > 0, tcp.ack, acks, opens)


def _sctp_segment(packet: Packet, start: int) -> Segment:
    """Control chunks come first, so the first DATA is seldom later than the second."""
    first, size = packet.read(start, u8), packet.read(start + 2, u16)
    data = start + (size + 3 & ~3) if first == _SACK else start
    has_data = packet.read(data, u8) in (_DATA, _I_DATA) and packet.read(data + 2, u16) != 0
    end, ack = packet.read(data + 4, u32) + 1, packet.read(start + 4, u32) + 1
    return Segment(end, has_data, ack, first == _SACK, False, first == _ABORT)
