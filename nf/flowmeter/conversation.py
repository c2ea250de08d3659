"""What the flow meter keeps of a two-way flow: sums, from which every feature follows.

Times are microseconds from the flow's start. Gaps add up to the flow's duration at most, so the
sum of their squares fits 64 bits.
"""

from lateen import Flow, Packet, Record, TcpFlag, Time, rarely, u8, u16, u32, u64

#: A pause of more than this ends a bulk, and a subflow.
PAUSE = 1_000_000
#: Packets with a payload, in one direction and without a pause, that make a bulk.
BULK = 4
#: A flow is answered by more than a reset, and confirmed if its opener then sends more than a SYN.
UNANSWERED, ANSWERED, CONFIRMED = range(3)


class Spread(Record):
    """Of numbers whose count is kept elsewhere."""

    total: u64 = 0
    squares: u64 = 0
    least: u32 = 0xFFFF_FFFF
    most: u32 = 0

    def plus(self, number: int) -> "Spread":
        total, squares = self.total + number, self.squares + number * number
        return Spread(total, squares, min(self.least, number), max(self.most, number))


class Bulks(Record):
    count: u32 = 0
    packets: u32 = 0
    bytes: u64 = 0
    duration: u32 = 0


class Side(Record):
    """One direction."""

    packets: u32
    payloads: Spread
    gaps: Spread
    latest: u32
    header_bytes: u64
    pushes: u32
    urgents: u32
    first_window: u16

    def plus(self, packet: Packet, now: int, header: int, payload: int) -> "Side":
        flags, is_first = packet.tcp_flags, self.packets == 0
        return Side(
            self.packets + 1,
            self.payloads.plus(payload),
            self.gaps if is_first else self.gaps.plus(u32(now - self.latest)),
            now,
            self.header_bytes + header,
            self.pushes + (flags >> 3 & 1),
            self.urgents + (flags >> 5 & 1),
            packet.tcp.window if is_first else self.first_window,
        )


class Run(Record):
    """The latest packets with a payload, which may become a bulk."""

    is_backward: bool
    packets: u32
    #: What no bulk has been credited with yet.
    bytes: u32
    since: u32
    latest: u32


class Conversation(Record):
    #: As its first packet had it, which is the forward direction.
    flow: Flow
    #: The meter numbers its records from 1.
    serial: u64
    start: Time
    duration: u32
    forward: Side
    backward: Side
    forward_bulks: Bulks
    backward_bulks: Bulks
    run: Run
    gaps: Spread
    pauses: u32
    #: The periods that have ended, and the start of the one under way.
    actives: u32
    active: Spread
    idles: u32
    idle: Spread
    active_since: u32
    fins: u32
    syns: u32
    resets: u32
    acks: u32
    cwrs: u32
    eces: u32
    forward_data_packets: u32
    least_forward_header: u8
    first_flags: u8
    first_length: u16
    #: Its destination is a multicast or broadcast address.
    is_to_group: bool
    #: It goes on from a record that reached the timeout.
    is_continued: bool
    #: The meter had no room for it, so it is one packet.
    is_alone: bool
    progress: u8
    #: A bit for each direction that has sent a FIN. A reset sets both.
    closings: u8

    @property
    def is_closed(self) -> bool:
        return self.closings == 3

    def is_backward(self, flow: Flow) -> bool:
        return (flow.src != self.flow.src) | (flow.src_port != self.flow.src_port)

    def add(self, packet: Packet, is_backward: bool, longest_active_gap: int) -> None:
        now = u32(max(packet.time - self.start, 0) // 1000)
        header, payload = sizes_of(packet)
        if self.forward.packets | self.backward.packets:
            self._follow_time(now, longest_active_gap)
        if is_backward:
            self.backward = self.backward.plus(packet, now, header, payload)
        else:
            self.forward = self.forward.plus(packet, now, header, payload)
            self.forward_data_packets += payload > 0
            if self.forward.packets == 1 or header < self.least_forward_header:
                self.least_forward_header = header
        if payload:
            self._follow_run(is_backward, now, payload)
        self._follow_flags(packet.tcp_flags, is_backward)

    def _follow_time(self, now: int, longest_active_gap: int) -> None:
        gap = u32(now - self.duration)
        self.gaps = self.gaps.plus(gap)
        self.pauses += gap > PAUSE
        if rarely(gap > longest_active_gap):
            if self.duration > self.active_since:
                self.actives += 1
                self.active = self.active.plus(u32(self.duration - self.active_since))
            self.idles += 1
            self.idle = self.idle.plus(gap)
            self.active_since = now
        self.duration = now

    def _follow_run(self, is_backward: bool, now: int, payload: int) -> None:
        run = self.run
        if run.packets == 0 or run.is_backward != is_backward or now - run.latest > PAUSE:
            self.run = Run(is_backward, 1, payload, now, now)
        elif run.packets + 1 < BULK:
            self.run = Run(is_backward, run.packets + 1, run.bytes + payload, run.since, now)
        else:
            self.run = Run(is_backward, BULK, 0, now, now)
            if is_backward:
                self.backward_bulks = _credited(self.backward_bulks, run, now, payload)
            else:
                self.forward_bulks = _credited(self.forward_bulks, run, now, payload)

    def _follow_flags(self, flags: int, is_backward: bool) -> None:
        self.acks += flags >> 4 & 1
        if rarely(flags & ~(TcpFlag.ACK | TcpFlag.PSH) != 0):
            self.fins += flags & 1
            self.syns += flags >> 1 & 1
            self.resets += flags >> 2 & 1
            self.eces += flags >> 6 & 1
            self.cwrs += flags >> 7
            if flags & TcpFlag.RST:
                self.closings = 3
                return
            if flags & TcpFlag.FIN:
                self.closings |= 2 if is_backward else 1
        if self.progress == UNANSWERED and is_backward:
            self.progress = ANSWERED
        elif self.progress == ANSWERED and not is_backward and not flags & TcpFlag.SYN:
            self.progress = CONFIRMED


def _credited(bulks: Bulks, run: Run, now: int, payload: int) -> Bulks:
    is_new = run.packets < BULK
    return Bulks(
        bulks.count + is_new,
        bulks.packets + (BULK if is_new else 1),
        bulks.bytes + run.bytes + payload,
        bulks.duration + now - run.since,
    )


def sizes_of(packet: Packet) -> tuple[int, int]:
    """TCP's or UDP's header, and all that follows it, by the IP header's lengths."""
    header = 8 if packet.udp.valid else 4 * packet.tcp.data_offset
    return header, u32(max(packet.ip.length - (packet.ip.payload - packet.ip.start) - header, 0))


def opens(packet: Packet) -> bool:
    """Whether the packet asks for a TCP connection."""
    return packet.tcp_flags & (TcpFlag.SYN | TcpFlag.ACK | TcpFlag.RST) == TcpFlag.SYN
