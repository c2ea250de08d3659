"""A TCP connection's phase, as a NAT or load balancer needs it to choose a timeout."""

from typing import Any

from dataplane.language.bits import u8
from dataplane.language.likelihood import rarely
from dataplane.language.packets.datagram import Datagram
from dataplane.language.packets.numbers import TcpFlag
from dataplane.language.records import Record
from dataplane.language.settings import Duration, Settings
from dataplane.language.state.table import ExactTable

_SEEN, _FIN, _RESET = 0b00001, 0b00100, 0b10000
_BOTH_SEEN, _BOTH_FINS = _SEEN * 3, _FIN * 3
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
        """Both sides have spoken, and the connection is not reset or closed both ways."""
        return self.phase & _BOTH_SEEN == _BOTH_SEEN and not self.closed

    @property
    def answered(self) -> bool:
        """The reverse side has spoken, or the connection was met in mid-stream."""
        return self.phase & _SEEN << 1 != 0

    @property
    def closed(self) -> bool:
        """It is reset, or closed both ways."""
        return self.phase & _RESET != 0 or self.phase & _BOTH_FINS == _BOTH_FINS

    def follow(self, packet: Datagram, *, reverse: bool) -> bool:
        """Take in a packet of any protocol. Return whether the phase changed.

        A first forward segment that is neither SYN nor RST is a connection met in mid-stream.
        A flow of another protocol counts as established.
        """
        flags = packet.tcp_flags
        if not rarely(self.phase ^ _BOTH_SEEN | flags & _EVENTS):
            return False
        if packet.tcp.valid:
            return self._change(flags, reverse)
        # So that this entry's later packets pass the one test above, whatever their protocol.
        self.phase = self.phase or _BOTH_SEEN
        return False

    def keep_alive(
        self, table: ExactTable[Any, Any], packet: Datagram, timeouts: Timeouts, *, reverse: bool
    ) -> None:
        """As `follow`, and give this entry of `table` the idle time of its new phase."""
        if self.follow(packet, reverse=reverse):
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
            if self.closed:
                phase = 0
        elif phase == 0 and not reverse:
            phase = _BOTH_SEEN
        self.phase = phase & ~_RESET | (_SEEN | (_FIN if flags & TcpFlag.FIN else 0)) << reverse
        return self.phase != before
