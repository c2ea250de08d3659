"""Following fragments, of which only the first has ports."""

from dataplane.language.bits import Address, u8, u16, u32
from dataplane.language.packets.datagram import Datagram
from dataplane.language.packets.flows import AnyFlow, FiveTuple
from dataplane.language.records import Record
from dataplane.language.state.base import State
from dataplane.language.state.table import Table, TwoWayTable

# As long as Linux waits for the rest of an IPv4 datagram.
_IDLE = 30
# A busy host uses every id within that, so ids are kept for less.
_ID_IDLE, _ATTEMPTS, _GOLDEN_RATIO = 3, 64, 40503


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
    #: Its last fragment has passed.
    closed: bool

    @property
    def confirmed(self) -> bool:
        return False


def _sender(datagram: Fragmented, ports: _Ports) -> int:
    return datagram.src


class Fragments(State):
    """Remembers the ports of the latest `size` fragmented datagrams."""

    def __init__(self, size: int = 1 << 16) -> None:
        self.size = size
        self._datagrams = Table(Fragmented, _Ports, size=size, idle=_IDLE, holder=_sender)

    def complete(self, packet: Datagram, flow: AnyFlow) -> AnyFlow | None:
        """The packet's `flow`, with the ports that a later fragment lacks.

        None for a fragment that came before its first, or if its sender has filled the table.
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
        ports.closed = packet.ip._is_last_fragment
        return type(flow)(flow.src, flow.dst, ports.src, ports.dst, flow.protocol)


class FragmentIds(State):
    """Keeps apart the fragments of hosts that share an address (RFC 6864, section 5.3.1).

    A datagram keeps its id, unless another one with the same new addresses has just had it.
    """

    def __init__(self, size: int = 1 << 14) -> None:
        self.size = size
        # Each as it came, and as it left.
        self._datagrams = TwoWayTable(Fragmented, size=size, idle=_ID_IDLE)

    def assign(self, packet: Datagram, arrived: FiveTuple) -> None:
        """Call it once the packet of the flow `arrived` has its new addresses."""
        if not packet.ip.is_fragment or packet.is_icmp_error:
            return
        ip, width = packet.ip, 0xFFFF if packet.ipv4.valid else 0xFFFF_FFFF
        before = Fragmented(arrived.src, arrived.dst, ip.fragment_id, ip.protocol)
        entry = self._datagrams.lookup(before)
        if entry is None:
            entry = self._datagrams.insert(before, Fragmented.of(packet))
            # A host's ids often count up, so the others are sought far away.
            for attempt in range(1, _ATTEMPTS):
                if entry is not None:
                    break
                number = ip.fragment_id + attempt * _GOLDEN_RATIO & width
                entry = self._datagrams.insert(
                    before, Fragmented(ip.src, ip.dst, number, ip.protocol)
                )
        if entry is not None:
            ip._set_fragment_id(self._datagrams.reverse_key(entry).id)
