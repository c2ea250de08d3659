"""A meter of two-way flows, with all that CICFlowMeter's features need."""

from pydantic import Field

from lateen import (
    SECOND,
    Address,
    Counter,
    Duration,
    Flow,
    Fragments,
    Hash,
    NetworkFunction,
    Packet,
    Register,
    Report,
    Settings,
    Table,
    Verdict,
    forward,
    rarely,
    u32,
    u64,
)
from nf.flowmeter.conversation import Conversation, opens

#: Seconds for which a closed connection's last packets still count as its own.
LINGER = 10
MAX_FLOWS = 1 << 24
_DESTINATION_GROUPS = 1024
_MOST_PACKETS = (1 << 32) - 1


class Metering(NetworkFunction):
    key_type: type[Flow] = Flow

    class Config(Settings):
        flows: int = Field(default=1 << 18, ge=4, le=MAX_FLOWS)
        #: A flow's record ends after this long, and another begins.
        timeout: Duration = Field(default=120, ge=1, le=3600)
        #: A longer gap is an idle period.
        activity_timeout: Duration = Field(default=5, gt=0, le=3600)
        #: How many of the latest finished records are kept.
        records: int = Field(default=1 << 14, ge=1, le=1 << 25)

    def __init__(
        self, config: Config, kind: type[Conversation] = Conversation, idle: float | None = None
    ) -> None:
        self.size = config.flows
        self.timeout = round(config.timeout * SECOND)
        self.longest_active_gap = round(config.activity_timeout * 1e6)
        self.flows = Table(
            self.key_type,
            kind,
            # The last is for a packet that has no room, and only while it passes.
            size=config.flows + 1,
            idle=idle or config.timeout,
            on_expiry=self.finish,
            on_import=self.occupy,
        )
        self.fragments = Fragments(min(config.flows, 1 << 16))
        #: A ring. Record number n, counting from 0, is at n modulo its size.
        self.finished = Register(Conversation, config.records)
        self.finished_count, self.begun_count = Register(u64), Register(u64)
        #: The entries of each group of destinations.
        self.tenants, self.group_of = Register(u32, _DESTINATION_GROUPS), Hash(Address)
        #: Packets that found no room, and became a record each.
        self.unfollowed = Counter()

    def process(self, packet: Packet) -> Verdict:
        if packet.ip.valid:
            flow = self.flow_of(packet)
            self.measure(packet, flow, self.flows.lookup(self.key_of(packet, flow)))
        return forward()

    def key_of(self, packet: Packet, flow: Flow) -> Flow:
        return flow.ordered()[0]

    def flow_of(self, packet: Packet) -> Flow:
        whole = self.fragments.complete(packet, packet.flow)
        return packet.flow if whole is None else whole

    def measure(self, packet: Packet, flow: Flow, entry: Conversation | None) -> None:
        if entry is None or rarely(self.is_over(entry, packet)):
            entry = self.begin(packet, flow, entry)
            if entry is None:
                return
        was_closed = entry.is_closed
        self.add(entry, packet, entry.is_backward(flow))
        if rarely(entry.is_alone):
            self.unfollowed.count(packet)
            self.finish(entry)
            self.flows.remove(entry)
        elif rarely(entry.is_closed and not was_closed):
            self.flows.set_idle(entry, LINGER)

    def add(self, entry: Conversation, packet: Packet, is_backward: bool) -> None:
        entry.add(packet, is_backward, self.longest_active_gap)

    def is_over(self, entry: Conversation, packet: Packet) -> bool:
        is_full = entry.forward.packets + entry.backward.packets >= _MOST_PACKETS
        is_reopened = entry.is_closed and opens(packet)
        return is_full or is_reopened or packet.time > entry.start + self.timeout

    def begin(self, packet: Packet, flow: Flow, last: Conversation | None) -> Conversation | None:
        """A new record, in place of the flow's `last`."""
        self.begun_count[0] += 1
        first, is_continued, progress = flow, False, 0
        if last is not None:
            if not last.is_closed and not opens(packet):
                first, is_continued, progress = last.flow, True, last.progress
            self.finish(last)
            self.flows.remove(last)
        # A flood on one destination leaves a quarter of the table to the others.
        is_crowded = self.tenants[self.group(first)] >= self.size * 3 // 4
        is_alone = is_crowded or len(self.flows) >= self.size
        entry = self.flows.insert(self.key_of(packet, flow))
        if entry is not None:
            entry.flow, entry.serial, entry.start = first, self.begun_count[0], packet.time
            entry.is_continued, entry.progress = is_continued, progress
            entry.first_flags, entry.first_length = packet.tcp_flags, min(packet.ip.length, 0xFFFF)
            entry.is_to_group, entry.is_alone = is_to_group(packet), is_alone
            self.occupy(entry)
        return entry

    def occupy(self, entry: Conversation) -> None:
        self.tenants[self.group(entry.flow)] += 1

    def finish(self, entry: Conversation) -> None:
        self.tenants[self.group(entry.flow)] -= 1
        self.keep(entry)
        self.finished_count[0] += 1

    def keep(self, entry: Conversation) -> None:
        self.finished[self.finished_count[0] % self.finished.size] = entry

    def group(self, flow: Flow) -> int:
        return self.group_of(flow.dst) % _DESTINATION_GROUPS

    def report(self) -> Report:
        counts: dict[str, int | float | str] = {
            "under way": len(self.flows),
            "finished": self.finished_count[0],
            "packets without room": self.unfollowed[0].packets,
        }
        return {"flows": [counts]}


def is_to_group(packet: Packet) -> bool:
    if packet.ethernet.dst >> 40 & 1:
        return True
    return packet.ipv4.dst >> 28 >= 0xE or packet.ipv6.dst >> 120 == 0xFF
