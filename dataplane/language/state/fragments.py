"""Following fragments, of which only the first has ports."""

from dataplane.language.bits import Address, u8, u16, u32
from dataplane.language.packets.datagram import Datagram
from dataplane.language.packets.flows import AnyFlow
from dataplane.language.records import Record
from dataplane.language.state.base import State
from dataplane.language.state.table import Table

# As long as Linux waits for the rest of an IPv4 datagram.
_IDLE = 30


class Fragmented(Record):
    """What the fragments of one datagram have in common."""

    src: Address
    dst: Address
    id: u32
    protocol: u8

    @classmethod
    def of(cls, packet: Datagram) -> "Fragmented":
        return cls(packet.ip.src, packet.ip.dst, packet.ip.fragment_id, packet.ip.protocol)


class _Ports(Record):
    src: u16
    dst: u16


class Fragments(State):
    """Remembers the ports of up to `size` fragmented datagrams."""

    def __init__(self, size: int = 1 << 16) -> None:
        self.size = size
        self._datagrams = Table(Fragmented, _Ports, size=size, idle=_IDLE)

    def complete(self, packet: Datagram, flow: AnyFlow) -> AnyFlow | None:
        """The packet's `flow`, with the ports that a later fragment lacks.

        None for a fragment that came before its first, or if too many datagrams are under way.
        """
        if not packet.ip.is_fragment:
            return flow
        datagram = Fragmented.of(packet)
        ports = self._datagrams.lookup(datagram)
        if not packet.ip.is_later_fragment:
            if ports is None:
                ports = self._datagrams.insert(datagram)
            if ports is not None:
                ports.src, ports.dst = flow.src_port, flow.dst_port
        if ports is None:
            return None
        return type(flow)(flow.src, flow.dst, ports.src, ports.dst, flow.protocol)
