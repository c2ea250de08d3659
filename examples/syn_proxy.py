"""A SYN-cookie proxy (RFC 4987). Servers see only the clients that finish a handshake."""

import lateen as lt
from lateen import Flow, Packet, TcpFlag, Verdict, drop, forward, reply, u16, u32

SYN, ACK, FIN, RST = TcpFlag.SYN, TcpFlag.ACK, TcpFlag.FIN, TcpFlag.RST
MSS_OPTION = 2
#: A cookie's top two bits pick one.
SEGMENT_SIZES = (536, 1220, 1440, 1460)


class Attempt(lt.Record):
    flow: Flow
    seq: u32
    size: lt.u2
    minute: u32


class Connection(lt.Record):
    #: The client's first sequence number, and the one that it was given for the server's.
    seq: u32
    cookie: u32
    #: What the server's own numbers are ahead by, once it has answered.
    shift: u32
    is_open: bool
    is_closing: bool


class Proxied(Packet):
    #: Once it has become a SYN or a SYN-ACK: the segment size to announce.
    mss: u16


class SynProxy(lt.NetworkFunction):
    """Answer each SYN with a cookie, and keep no state until that comes back."""

    clients, servers = lt.Role(), lt.Role()

    def __init__(self, config: lt.Settings) -> None:
        self.connections, self.keyed = (
            lt.Table(Flow, Connection, size=1 << 20, idle=7200),
            lt.SipHash(),
        )

    def process(self, packet: Proxied) -> Verdict:
        if packet.ip.protocol != lt.Protocol.TCP:
            return forward()
        if not packet.tcp.is_whole or packet.ip.is_fragment:
            return drop("not a whole segment")
        is_client = packet.ingress_port == self.clients
        connection = self.connections.lookup(packet.flow if is_client else packet.flow.reversed())
        if connection is not None and packet.tcp.flags & (FIN | RST):
            connection.is_closing = True
            self.connections.set_idle(connection, 120)
        if not is_client:
            return drop("no connection") if connection is None else self.answer(packet, connection)
        verdict = self.from_client(packet, connection)
        if lt.rarely(packet.mss):
            keep_only_mss(packet)
        return verdict

    def from_client(self, packet: Proxied, connection: Connection | None) -> Verdict:
        tcp, flags = packet.tcp, packet.tcp.flags & (SYN | ACK | RST)
        if flags == SYN:
            if connection is not None and connection.is_closing:
                self.connections.remove(connection)
            return self.challenge(packet)
        if connection is None:
            seq, cookie = u32(tcp.seq - 1), u32(tcp.ack - 1)
            fresh, older = (
                self.cookie(packet, seq, cookie >> 30, 0),
                self.cookie(packet, seq, cookie >> 30, 1),
            )
            if flags != ACK or (cookie != fresh and cookie != older):
                return drop("no valid cookie")
            connection = self.connections.insert(packet.flow, Connection(seq, cookie))
        if connection is None:
            return drop("table full")
        if connection.is_open:
            tcp.ack += connection.shift
        elif flags == ACK:
            # If this SYN is lost, the client's probe of the window sends it again.
            tcp.flags, tcp.seq, tcp.ack = SYN, connection.seq, 0
            packet.mss = SEGMENT_SIZES[connection.cookie >> 30]
        return forward()

    def cookie(self, packet: Packet, seq: int, size: int, age: int) -> int:
        minute = packet.time // (60 * lt.SECOND) - age
        return size << 30 | self.keyed.of(Attempt, Attempt(packet.flow, seq, size, minute)) >> 34

    def challenge(self, packet: Proxied) -> Verdict:
        tcp, option = packet.tcp, packet.tcp.option(MSS_OPTION)
        mss = 0 if option is None else packet.read(option + 2, u16)
        size = (mss >= SEGMENT_SIZES[1]) + (mss >= SEGMENT_SIZES[2]) + (mss >= SEGMENT_SIZES[3])
        tcp.seq, tcp.ack = self.cookie(packet, tcp.seq, size, 0), tcp.seq + 1
        # With no window, the client sends no data before the server has answered.
        tcp.flags, tcp.window, packet.mss = SYN | ACK, 0, SEGMENT_SIZES[size]
        packet.turn_around()
        return reply()

    def answer(self, packet: Packet, connection: Connection) -> Verdict:
        tcp, seq, ack = packet.tcp, packet.tcp.seq, packet.tcp.ack
        if not tcp.flags & SYN:
            tcp.seq = seq - connection.shift if connection.is_open else connection.cookie + 1
            return forward()
        connection.shift, connection.is_open = seq - connection.cookie, True
        # One packet becomes two: the client's window opens, and the server gets its ACK.
        tcp.flags, tcp.seq = ACK, connection.cookie + 1
        packet.mirror(self.clients)
        packet.turn_around()
        tcp.seq, tcp.ack = ack, seq + 1
        return reply()


def keep_only_mss(packet: Proxied) -> None:
    """A cookie has no room for other options, so the connection does without them."""
    options = packet.tcp.start + 20
    packet.raw.remove(options, packet.captured_length - options)
    packet.raw.insert(options, 4)
    packet.raw.write(options, u32, MSS_OPTION << 24 | 4 << 16 | packet.mss)
    packet.ipv4.total_length = options + 4 - packet.ip.start
    packet.ipv6.payload_length = options + 4 - packet.ip.start - 40
    packet.tcp.data_offset = 6
    packet.raw.reparse()
    packet.raw.compute_checksums()
