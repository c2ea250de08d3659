"""Tables and pools under pressure, shared entries, integer values and indexes, in a user's NF."""

import pytest

from dataplane import (
    Flow4,
    NetworkFunction,
    PortPool,
    PrefixSet,
    Record,
    Register,
    Settings,
    Table,
    TcpPhase,
    Timeouts,
    drop,
    forward,
    index,
    u8,
    u16,
    u32,
)
from dataplane.testing import Harness
from tests.support.packets import tcp, udp

SERVER = ("192.0.2.1", 80)
GREEDY, QUIET, THIRD = "10.0.0.66", "10.0.0.2", "10.0.0.3"


class Tracked(TcpPhase):
    port: u16


class Tracker(NetworkFunction):
    class Config(Timeouts):
        size: int = 8
        ports: int = 100
        limit: int | None = None

    def __init__(self, config):
        self.config = config
        self.flows = Table(
            Flow4,
            Tracked,
            size=config.size,
            idle=300,
            holder=self.holder,
            limit=config.limit,
            on_expiry=self.close,
        )
        self.pool = PortPool(range(2000, 2000 + config.ports), users=self.flows, uses=self.uses)
        self.closed = Register(u32)

    def holder(self, flow, tracked):
        return flow.src

    def uses(self, tracked, group):
        return True

    def close(self, tracked):
        self.pool.release(0, tracked.port)
        self.closed[0] += 1

    def process(self, packet):
        is_reply = packet.src_port == 80
        flow = packet.flow4.reversed() if is_reply else packet.flow4
        tracked = self.flows.lookup(flow)
        if tracked is None:
            if is_reply or self.flows.is_at_limit(flow):
                return drop("unknown") if is_reply else drop("limit")
            port = self.pool.take(0, packet.src_port, flow.src)
            if port is None:
                return drop("full")
            tracked = self.flows.insert(flow, Tracked(0, port))
            if tracked is None:
                self.pool.release(0, port)
                return drop("full")
        tracked.keep_alive(self.flows, packet, self.config, reverse=is_reply)
        return forward()


@pytest.fixture(params=[{"size": 8}, {"size": 64, "ports": 8}], ids=["table", "pool"])
def tracker(request, target):
    return Harness(Tracker, target, **request.param)


def talk(nf, host, port, steps=">S <SA >A"):
    """The reason for the first drop."""
    nf.wait(0.001)
    for step in steps.split():
        ends = ((host, port), SERVER)[:: 1 if step[0] == ">" else -1]
        if reason := nf.send(tcp(*ends, step[1:])).reason:
            return reason
    return None


def ports(nf):
    return {flow.src_port for flow, _ in nf.nf.flows.items()}


def test_closed_go_first_then_unconfirmed_and_then_the_largest_holders_oldest(tracker):
    talk(tracker, QUIET, 1)
    for port in range(2, 6):
        talk(tracker, GREEDY, port)
    talk(tracker, "10.0.1.1", 6, ">A")
    talk(tracker, "10.0.1.2", 7, ">S <SA")
    talk(tracker, "10.0.1.3", 8, ">S <SA >A >FA <FA")
    gone = []
    for number in range(6):
        before = ports(tracker)
        assert talk(tracker, f"10.0.2.{number}", 100 + number) is None
        gone += before - ports(tracker)
    assert gone == [8, 6, 7, 2, 3, 4]
    assert tracker.nf.closed[0] == 6
    # Everyone has one now.
    assert talk(tracker, THIRD, 200) == "full"


def test_whoever_fills_it_gets_no_more_room_until_its_own_are_stale(tracker):
    talk(tracker, QUIET, 1, ">S")
    reasons = [talk(tracker, GREEDY, port, ">S") for port in range(2, 12)]
    assert reasons == [None] * 7 + ["full"] * 3
    assert talk(tracker, QUIET, 20) is None
    tracker.wait(3)
    assert talk(tracker, GREEDY, 30, ">S") is None
    assert ports(tracker) == {1, 20, 30, *range(4, 9)}


def test_the_largest_holder_cannot_end_anothers_handshake(tracker):
    for port in range(7):
        talk(tracker, GREEDY, 1000 + port)
    talk(tracker, QUIET, 1, ">S")
    assert talk(tracker, GREEDY, 2000) == "full"
    assert talk(tracker, QUIET, 1, "<SA >A") is None


def test_an_entry_that_never_expires_never_gives_way(target):
    tracker = Harness(Tracker, target, size=2)
    for port in (1, 2):
        tracker.nf.flows.add(Flow4(GREEDY, SERVER[0], port, 80, 6))
    assert talk(tracker, QUIET, 3) == "full"


def test_a_limit_is_for_each_holder_and_counts_down_as_entries_go(target):
    tracker = Harness(Tracker, target, limit=2)
    assert [talk(tracker, GREEDY, port, ">S") for port in (1, 2, 3)] == [None, None, "limit"]
    assert talk(tracker, QUIET, 4) is None
    tracker.wait(240)
    assert [talk(tracker, GREEDY, port) for port in (5, 6, 7)] == [None, None, "limit"]


class Group(Record):
    members: u8


class Groups(NetworkFunction):
    """A packet to port 1 joins its sender's group, and one to port 2 leaves it."""

    def __init__(self, config):
        self.groups = Table(u32, Group, size=4, users="members", on_expiry=self.end)
        self.groups.add(THIRD, Group(128))
        self.ended = Table(u32, index(3), size=4)
        self.names = Register.of(u16, [10, 20, 30])

    def end(self, group):
        host = self.groups.key(group)
        self.ended.set(host, (self.ended.peek(host) or 0) + 1)

    def process(self, packet):
        group = self.groups.get_or_insert(packet.ipv4.src)
        if group is not None and packet.dst_port == 1:
            self.groups.acquire(group)
        elif group is not None:
            self.groups.release(group)
        ends = self.ended.lookup(packet.ipv4.src)
        packet.src_port = 0 if ends is None else self.names[ends]
        return forward()


def test_a_shared_entry_ends_with_its_last_user_and_an_index_needs_no_proof(target):
    nf = Harness(Groups, target)

    def send(host, *steps):
        return [nf.send(udp((host, 9), (SERVER[0], step))).packet.sport for step in steps]

    assert send(QUIET, 1, 1, 2, 2, 1, 2, 1, 2) == [0, 0, 0, 20, 20, 30, 30, 30]
    assert send(THIRD, 1, 2, 2) == [0, 0, 0]
    assert [value for _, value in nf.nf.ended.items()] == [2]
    assert len(nf.nf.groups) == 1


class Listed(NetworkFunction):
    def __init__(self, config: Settings):
        self.hosts, self.ports = PrefixSet(u32, room=512), PrefixSet(u16, room=1)

    def process(self, packet):
        is_listed = packet.ipv4.src in self.hosts or packet.dst_port in self.ports
        return drop("listed") if is_listed else forward()


@pytest.mark.parametrize("count", [0, 1, 2, 8, 9, 128, 129, 300])
def test_a_set_with_room_holds_exactly_what_it_is_given(target, count):
    nf, first = Harness(Listed, target), 0x0A000001
    nf.nf.hosts.replace(range(first, first + 1000, 2))
    nf.nf.hosts.replace(hosts := range(first, first + 3 * count, 3))
    nf.nf.ports.replace([(64, 15), 443])
    for host in (0, *range(first - 1, first + 3 * count + 2, 1 + count // 20), *hosts[-1:]):
        source = ".".join(map(str, host.to_bytes(4)))
        assert nf.send(udp((source, 9), SERVER)).dropped == (host in hosts)
    sent = {port: nf.send(udp(SERVER, (THIRD, port))) for port in (63, 64, 65, 66, 443)}
    assert [port for port, result in sent.items() if result.dropped] == [64, 65, 443]
