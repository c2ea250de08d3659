"""A TCP connection's phase, as a NAT or load balancer needs it to choose a timeout."""

from typing import Any

from dataplane.language.bits import u8
from dataplane.language.likelihood import rarely
from dataplane.language.packets.datagram import Datagram
from dataplane.language.packets.numbers import Protocol, TcpFlag
from dataplane.language.records import Record
from dataplane.language.settings import Duration, Settings
from dataplane.language.state.table import ExactTable

# Those that a side has come in pairs: the forward side's, and above it the reverse side's.
_SEEN, _FIN, _RESET, _AWAITED, _HANDSHAKE = 0x01, 0x04, 0x10, 0x20, 0x80
_BOTH_SEEN, _BOTH_FINS, _BOTH_AWAITED = _SEEN * 3, _FIN * 3, _AWAITED * 3
_EVENTS = TcpFlag.SYN | TcpFlag.FIN | TcpFlag.RST


class Timeouts(Settings):
    """The base of a `Config` whose NF follows connections. The defaults are a NAT's (RFC 7857)."""

    udp_timeout: Duration = 300
    tcp_established_timeout: Duration = 7440
    tcp_transitory_timeout: Duration = 240


class TcpPhase(Record):
    """A table value, or the base of one. It follows flags alone, as in RFC 7857, section 2."""

    phase: u8 = 0

    @property
    def established(self) -> bool:
        """Its handshake is over, or it was met in mid-stream, and it is not closed."""
        return self.phase & (_BOTH_SEEN | _HANDSHAKE) == _BOTH_SEEN and not self.closed

    @property
    def confirmed(self) -> bool:
        """Each side has answered the other, whatever the protocol."""
        return self.phase & (_BOTH_SEEN | _BOTH_AWAITED) == _BOTH_SEEN

    @property
    def answered(self) -> bool:
        """The reverse side has spoken, or the connection was met in mid-stream."""
        return self.phase & _SEEN << 1 != 0

    @property
    def closed(self) -> bool:
        """It is reset, or closed both ways."""
        return self.phase & _RESET != 0 or self.finished

    @property
    def finished(self) -> bool:
        """It is closed both ways."""
        return self.phase & _BOTH_FINS == _BOTH_FINS

    def follow(self, packet: Datagram, *, reverse: bool) -> bool:
        """Take in a packet of any protocol. Return whether a TCP connection's phase changed.

        A first forward segment that is neither SYN nor RST is a connection met in mid-stream.
        A flow of another protocol counts as established.
        """
        flags, other = packet.tcp_flags, 2 * _AWAITED >> reverse
        if not rarely(self.phase & ~other ^ _BOTH_SEEN | flags & _EVENTS):
            return False
        if packet.tcp.valid:
            return self._change(flags, reverse)
        if packet.ip.protocol != Protocol.TCP and not packet.is_icmp_error:
            # So that this entry's later packets pass the one test above, whatever their protocol.
            self.phase = (self.phase or _BOTH_SEEN | other) & ~(_AWAITED << reverse)
        return False

    def keep_alive(
        self,
        table: ExactTable[Any, Any],
        packet: Datagram,
        timeouts: Timeouts,
        *,
        reverse: bool,
        one_way: bool = False,
    ) -> None:
        """As `follow`, and give this entry of `table` the idle time of its new phase.

        With `one_way`, replies go another way, so the opener's segments stand for them.
        """
        has_changed = self.follow(packet, reverse=reverse)
        if (
            one_way
            and rarely(not self.established or packet.tcp_flags & TcpFlag.FIN)
            and packet.tcp.valid
            and packet.tcp_flags & (TcpFlag.SYN | TcpFlag.RST) == 0
        ):
            has_changed |= self._change(packet.tcp_flags, True)
        if has_changed:
            if self.established:
                table.set_idle(self, timeouts.tcp_established_timeout)
            else:
                table.set_idle(self, timeouts.tcp_transitory_timeout)

    def _change(self, flags: int, reverse: bool) -> bool:
        before = phase = self.phase
        if flags & TcpFlag.RST:
            self.phase = phase | _RESET
            return self.phase != before
        if flags & TcpFlag.SYN:
            if phase == 0 or self.closed:
                phase = _HANDSHAKE | _BOTH_AWAITED
        elif phase == 0:
            phase = _BOTH_AWAITED | (0 if reverse else _BOTH_SEEN)
        if not phase & _HANDSHAKE or flags & TcpFlag.ACK:
            phase &= ~(_AWAITED << reverse)
        if not phase & _BOTH_AWAITED:
            phase &= ~_HANDSHAKE
        self.phase = phase & ~_RESET | (_SEEN | (_FIN if flags & TcpFlag.FIN else 0)) << reverse
        return (self.phase ^ before) & ~_BOTH_AWAITED != 0
