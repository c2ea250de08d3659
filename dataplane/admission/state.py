"""Admission control's state. Under XDP, the host and the programs in the kernel share it."""

from enum import IntEnum

from dataplane.language.bits import IPV4_MAPPED, Address, u8, u16, u32, u48, u64
from dataplane.language.packets.flows import Flow
from dataplane.language.port_map import MAX_PORT_NUMBER, MAX_PORTS
from dataplane.language.records import Record
from dataplane.language.state.register import Register
from dataplane.ports.forwarding.layout import BURST

MAX_CLASSES, MAX_HOPS = 64, 4096
#: Of two ports whose interfaces' indexes differ by a multiple of this, one has no NIC tier.
INDEXES = 1 << 16
_FLOW_SLOTS, KNOWN_CELLS, NOTE_CELLS, _SOURCES = 1 << 17, 1 << 22, 1 << 18, 1 << 14
# In powers of two nanoseconds: 69 s, of which a flow is known for eight; and 0.13 s.
_AGE, _AGES_KNOWN, _WINDOW = 36, 8, 27
#: A volume halves each time that two to this power of packets have arrived.
HALF_LIFE, _VOLUMES = 12, 1 << 15
_MIXER = 0x9E3779B97F4A7C15
#: Notes on a flow: a packet of it has been forwarded, or one that it would answer has.
SEEN, INVITED = 0, 1


class Level(IntEnum):
    CALM = 0
    NEW_FLOWS = 1
    ESTABLISHED_FLOWS = 2


class Progress(IntEnum):
    """How far a packet's flow is on its way to being established."""

    UNSEEN = 0
    SEEN = 1
    KNOWN = 2


class Priority(IntEnum):
    LOW = 0
    NORMAL = 1
    HIGH = 2


class TrafficClass(Record):
    """Ranges, with both ends included. The ports hold if either of the packet's is within them."""

    first_src: Address
    last_src: Address
    first_dst: Address
    last_dst: Address
    first_port: u16
    last_port: u16
    first_protocol: u8
    last_protocol: u8
    first_dscp: u8
    last_dscp: u8
    priority: u8


class Interface(Record):
    index: u32
    #: 0 while the link is down.
    mtu: u32
    mac: u48
    #: The NF's number for it, and the place of the bump's other end.
    number: u16 = 0
    peer: u8 = 0
    #: Whether XDP can redirect to it a frame that lies in several buffers.
    sends_frags: bool = False


#: In place of a hop's port: only the host tier can tell what to do, or the host itself is meant.
ASK_THE_HOST, THIS_HOST = MAX_PORTS, MAX_PORTS + 1


class Hop(Record):
    port: u8
    mtu: u32
    mac: u48


class AdmissionState:
    def __init__(self) -> None:
        self.salt = Register(u64)
        # In nanoseconds, a packet would wait for `delay`, and for `cost` behind each in the queue.
        self.level, self.target = Register(u8), Register(u32)
        self.delay, self.cost = Register(u32), Register(u32)
        self.classes, self.class_count = Register(TrafficClass, MAX_CLASSES), Register(u8)
        #: When a packet was last shed at each level.
        self.shed_at = Register(u64, len(Level))
        self.reserve = Register(u64)

        # Each packet that a NIC hands over gets a sequence number. The host has read `taken` of
        # them, and is done with every one up to `drained`.
        self.handed, self.taken, self.drained = Register(u64), Register(u64), Register(u64)
        #: Each read of it is an atomic step of `handed`.
        self.next_sequence = Register(u64)
        self._last_sequences = Register(u64, _FLOW_SLOTS)

        self._known = Register(u8, KNOWN_CELLS)
        self._notes = Register(u32, NOTE_CELLS)
        self._openings = Register(u32, _SOURCES)
        self._arrivals, self._volumes = Register(u64), Register(u32, _VOLUMES)
        #: The mean volume of the established packets' flows that were let in, times 64.
        self._typical = Register(u32)
        # The host's notes on a burst.
        self.is_leaving, self.row, self.marks = Register(bool), Register(u8), Register(u64, BURST)
        self.progress = Register(u8, BURST)

        # The NIC's view of the ports. `epoch` is odd while it changes.
        self.epoch, self.clock, self.clock_offset = Register(u64), Register(u64), Register(u64)
        self.is_routed, self.interfaces = Register(bool), Register(Interface, MAX_PORTS)
        #: Places in `interfaces`, by an interface's index and by the NF's number.
        self.ports, self.places = Register(u8, INDEXES), Register(u8, MAX_PORT_NUMBER + 1)
        self.hop_count, self.hop_starts = Register(u64), Register(Address, MAX_HOPS)
        self.hops = Register(Hop, MAX_HOPS)

    def mark_of(self, flow: Flow) -> int:
        """A hash of one direction of a flow. It is even, and not 0."""
        ports = flow.src_port << 24 | flow.dst_port << 8 | flow.protocol
        if flow.src >> 32 == flow.dst >> 32 == IPV4_MAPPED >> 32:
            hosts = _stirred(self.salt[0] ^ (u32(flow.src) << 32 | u32(flow.dst)))
        else:
            hosts = self._mixed(self._mixed(self.salt[0], flow.src), flow.dst)
        return _stirred(_stirred(hosts ^ ports)) & ~1 | 2

    def _mixed(self, state: int, host: int) -> int:
        return _stirred(_stirred(state ^ u64(host >> 64)) ^ u64(host))

    # A flood can displace the notes on young flows, but not the *known* ones: they are in a Bloom
    # filter. A flow's two cells in either share a cache line.

    def is_known(self, mark: int, now: int) -> bool:
        first, second = (
            self._known[(mark >> 2) % KNOWN_CELLS],
            self._known[_beside(mark, 64) % KNOWN_CELLS],
        )
        return _is_recent(first, now) and _is_recent(second, now)

    def know(self, mark: int, now: int) -> None:
        self._known[(mark >> 2) % KNOWN_CELLS] = self._known[_beside(mark, 64) % KNOWN_CELLS] = (
            _stamp(now)
        )

    def has_note(self, mark: int, note: int) -> bool:
        first, second = (
            self._notes[(mark >> 2) % NOTE_CELLS],
            self._notes[_beside(mark, 16) % NOTE_CELLS],
        )
        return first == _noted(mark, note) or second == _noted(mark, note)

    def note(self, mark: int, note: int) -> None:
        """In two places, or two flows that share one would keep displacing each other."""
        self._notes[(mark >> 2) % NOTE_CELLS] = self._notes[_beside(mark, 16) % NOTE_CELLS] = (
            _noted(mark, note)
        )

    def openings(self, source: int, now: int) -> int:
        """How many new flows this source has been allowed lately."""
        noted = self._openings[self._source_cell(source)]
        return u16(noted) if noted >> 16 == u16(now >> _WINDOW) else 0

    def count_opening(self, source: int, now: int) -> None:
        count = min(self.openings(source, now) + 1, 0xFFFF)
        self._openings[self._source_cell(source)] = u16(now >> _WINDOW) << 16 | count

    def _source_cell(self, source: int) -> int:
        # An IPv6 host can choose any address in its /64.
        network = u64(source >> 64) or u64(source)
        return _stirred(_stirred(self.salt[0] ^ network)) % _SOURCES

    # In overload, a flow's *volume* counts its recent packets. New flows count as one, in cell 0.

    def add_volume(self, mark: int, is_new: bool, packets: int) -> int:
        self._arrivals[0] = u64(self._arrivals[0] + packets)
        cell = 0 if is_new else (mark >> 2 | 1) % _VOLUMES
        volume = min(self._volume_in(cell) + packets, 0xFFFF)
        self._volumes[cell] = u16(self._arrivals[0] >> HALF_LIFE) << 16 | volume
        return volume

    def new_volume(self) -> int:
        return self._volume_in(0)

    def typical_volume(self) -> int:
        """Of the flow of a packet in the queue."""
        return self._typical[0] >> 6

    def note_queued(self, volume: int, packets: int) -> None:
        weight = min(packets, 32)
        self._typical[0] = u32((64 - weight) * self._typical[0] // 64 + weight * volume)

    def _volume_in(self, cell: int) -> int:
        noted = self._volumes[cell]
        return u16(noted) >> min(u16(u16(self._arrivals[0] >> HALF_LIFE) - (noted >> 16)), 16)

    # A slot records the sequence number of a flow's last packet to the host, and a tag of the
    # flow. If two flows hash to one slot, its tag is 0, and it holds for both.

    def is_queued(self, mark: int) -> bool:
        """Whether an earlier packet of this flow may still be waiting for the host."""
        last = self._last_sequences[(mark >> 2) % _FLOW_SLOTS]
        return last >> 16 > self.drained[0] and (u16(last) == 0 or u16(last) == mark >> 48)

    def number_packet(self, mark: int) -> None:
        slot = (mark >> 2) % _FLOW_SLOTS
        last, tag = self._last_sequences[slot], mark >> 48
        if last >> 16 > self.drained[0] and u16(last) != tag:
            tag = 0
        self._last_sequences[slot] = self.next_sequence[0] << 16 | tag

    def wait(self) -> int:
        """How long a packet would wait for the host."""
        queued = u32(max(u48(self.handed[0]) - u48(self.taken[0]), 0))
        return self.delay[0] + min(queued, 1 << 20) * self.cost[0]

    def port_with(self, index: int) -> int:
        """The number of the port with this interface's index, or MAX_PORTS."""
        number = self.ports[index % INDEXES] % MAX_PORTS
        return number if self.interfaces[number].index == index else MAX_PORTS

    def hop_to(self, destination: int) -> Hop:
        first, count = 0, self.hop_count[0]
        for _ in range(MAX_HOPS.bit_length() - 1):
            if count <= 1:
                break
            middle = u64(first + (count >> 1))
            if self.hop_starts[middle % MAX_HOPS] <= destination:
                first = middle
            count = u64(count - (count >> 1))
        return self.hops[first % MAX_HOPS]


def _stirred(value: int) -> int:
    value = u64(value * _MIXER)
    return value ^ value >> 32


def _beside(mark: int, cells: int) -> int:
    return mark >> 2 ^ (mark >> 24 | 1) % cells


def _noted(mark: int, note: int) -> int:
    return mark >> 33 << 1 | note


def _stamp(now: int) -> int:
    return 0x80 | u8(now >> _AGE)


def _is_recent(stamp: int, now: int) -> bool:
    return stamp != 0 and _stamp(now) - stamp & 0x7F < _AGES_KNOWN
