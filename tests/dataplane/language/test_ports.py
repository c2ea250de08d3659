"""Ports, copies, recirculation and the egress stage."""

import pytest
from scapy.layers.inet import IP

from dataplane import (
    LateenError,
    MulticastGroups,
    NetworkFunction,
    Packet,
    Role,
    drop,
    egress,
    flood,
    forward,
    recirculate,
    reply,
    u8,
)
from dataplane.language.chain import Chain
from dataplane.language.port_map import PortMap, made_for
from dataplane.ports.batch import Batch, Frame
from dataplane.ports.counts import COPIES, FORWARDED, PACKETS, drops_in
from dataplane.ports.loop import PacketLoop
from dataplane.ports.port import Port
from dataplane.testing import Harness
from tests.support import sources
from tests.support.outside import need_bpf
from tests.support.packets import udp

CLIENT, SERVER = ("10.0.0.1", 5000), "192.0.2.9"
TO, FLOOD, GROUP, MIRROR, ECHO, AGAIN, JOIN, MIRRORS = range(1, 9)


class Marked(Packet):
    mark: u8


class Everything(NetworkFunction):
    """The destination port says what to do, and the source port with what."""

    monitor = Role()

    def __init__(self, config):
        self.groups = MulticastGroups({1: [1, 2, 7], 2: []})

    def process(self, packet: Marked):
        verb, operand, packet.mark = packet.dst_port, packet.src_port, packet.mark + 1
        if verb == TO:
            return forward(operand)
        if verb == FLOOD:
            return flood()
        if verb == GROUP:
            return self.groups.send(packet, operand)
        if verb == MIRROR:
            packet.ip.ttl = 9
            packet.mirror(self.monitor, operand)
            packet.ip.ttl = 8
            packet.mirror(99)
            return drop("seen")
        if verb == ECHO:
            packet.turn_around()
            return reply()
        if verb == AGAIN and packet.recirculations < operand:
            packet.ip.ttl -= 1
            return recirculate()
        if verb == JOIN:
            self.groups.join(2, packet.ingress_port)
        for _ in range(20):
            if verb == MIRRORS:
                packet.mirror(2)
        return forward()

    @egress
    def stamp(self, packet: Marked):
        if packet.ipv4.dscp & 1 << packet.egress_port % 6:
            return drop("filtered")
        packet.mark += 1
        packet.ipv4.id = 1000 * packet.is_mirrored + 10 * packet.egress_port + packet.mark
        if packet.egress_port == 7:
            packet.push_vlan(7)
        return forward()


@pytest.fixture(scope="module", params=["python", "soft"])
def nf(request):
    return Harness.on_ports(["a", "b", "monitor", 7], Everything, target=request.param)


def asking(verb, operand=0, filtered=()):
    packet = udp((CLIENT[0], operand), (SERVER, verb))
    packet[IP].tos = sum(1 << port % 6 for port in filtered) << 2
    return packet


def ids(result):
    return {port: [each[IP].id for each in left] for port, left in result.by_port.items()}


def test_a_packet_leaves_by_the_port_that_is_chosen(nf):
    assert ids(nf.send(asking(TO, 3))) == {3: [32]}
    assert ids(nf.send(asking(TO, 2), port="B")) == {2: [22]}
    assert {nf.send(asking(TO, port)).reason for port in (0, 4, 512, 65535)} == {"no such port"}


def test_a_plain_forward_is_a_bump_between_the_two_lowest_ports(nf):
    assert [nf.send(asking(0), port=port).port for port in (1, 2)] == [2, 1]
    assert nf.send(asking(0), port=7).reason == "no port chosen"


def test_each_copy_meets_egress_as_process_left_the_packet(nf):
    result = nf.send(asking(FLOOD), port=2)
    assert ids(result) == {1: [12], 3: [32], 7: [72]}
    expected = asking(FLOOD)
    expected[IP].id = 12
    assert result.copies[0].data == bytes(expected) and result.packet.vlan == 7


def test_a_packet_is_forwarded_if_any_copy_of_it_is(nf):
    result = nf.send(asking(FLOOD, filtered=[7]))
    assert (result.port, [each.reason for each in result.copies]) == (2, ["filtered", None])
    assert ids(result) == {2: [22], 3: [32]}
    result = nf.send(asking(FLOOD, filtered=[2, 3, 7]))
    assert [each.reason for each in (result, *result.copies)] == ["filtered"] * 3


def test_a_group_has_its_members_but_the_sender(nf):
    assert set(nf.send(asking(GROUP, 1)).by_port) == {2, 7}
    assert nf.send(asking(GROUP, 2)).reason == "no port to copy to"
    nf.send(asking(JOIN), port=2)
    assert set(nf.send(asking(GROUP, 2)).by_port) == {2}


def test_a_mirror_gets_the_packet_as_it_was_whatever_the_verdict(nf):
    expected = asking(MIRROR, 40)
    expected[IP].ttl, expected[IP].id = 9, 1032
    result = nf.send(asking(MIRROR, 40))
    assert [each.reason for each in (result, *result.copies)] == ["seen", None, "no such port"]
    assert (result.copies[0].port, result.copies[0].data) == (3, bytes(expected)[:40])
    result = nf.send(asking(MIRRORS))
    assert (result.reason, len(result.copies)) == ("mirrored too often", 8)


def test_a_reply_goes_back(nf):
    result, expected = nf.send(asking(ECHO, 5), port=3), udp((SERVER, ECHO), (CLIENT[0], 5))
    expected.src, expected.dst, expected[IP].id = expected.dst, expected.src, 32
    assert (result.port, result.data) == (3, bytes(expected))


def test_recirculation_keeps_the_packets_integers_and_is_bounded(nf):
    packet = nf.send(asking(AGAIN, 8)).packet
    assert (packet[IP].ttl, packet[IP].id) == (64 - 8, 20 + 9 + 1)
    assert nf.send(asking(AGAIN, 9)).reason == "recirculated too often"


@pytest.mark.parametrize(
    ("roles", "wanted", "numbered"),
    [
        ([], [], {1: "", 2: ""}),
        (["a", "5", "b"], [], {1: "a", 5: "", 3: "b"}),
        (["a", "1", "0"], [], {2: "a", 1: "", 0: ""}),
        (["wan", "2"], ["lan", "wan", "dmz"], {1: "wan", 2: "lan", 3: "dmz"}),
    ],
)
def test_ports_count_from_one_unless_a_role_is_a_number(roles, wanted, numbered):
    assert PortMap(roles).with_roles(wanted).roles == numbered


def test_a_deployment_needs_the_roles_that_its_nf_names():
    with pytest.raises(LateenError, match="Add --port monitor=INTERFACE"):
        PortMap(["a", "b"], is_live=True).with_roles(["monitor"])


class Choosing(NetworkFunction):
    def process(self, packet):
        return reply() if packet.dst_port == ECHO else forward(3)


class Aging(NetworkFunction):
    def process(self, packet):
        packet.ip.ttl -= 1
        return forward()

    @egress
    def stamp(self, packet):
        packet.ipv4.id = packet.egress_port
        return forward()


def test_in_a_chain_a_choice_of_port_lasts_and_a_reply_turns_back(target):
    class Both(Chain):
        def __init__(self, config):
            super().__init__({"first": Choosing(config), "second": Aging(config)})

    with made_for(PortMap(["1", "2", "3"])):
        nf = Harness(Both, target)
    results = [nf.send(asking(verb)) for verb in (0, ECHO)]
    assert [(r.port, r.packet.ttl, r.packet[IP].id) for r in results] == [(3, 63, 3), (1, 64, 1)]


def test_an_nf_may_have_its_own_members_with_the_new_names(target):
    class Older(Packet):
        ingress_port: u8
        mirror: u8

    class Own(NetworkFunction):
        def egress(self, packet):
            return drop("by its own method")

        def process(self, packet: Older):
            return self.egress(packet) if packet.ingress_port + packet.mirror else forward()

    assert Harness(Own, target).send(asking(0), port=2).forwarded


def test_a_role_is_no_text_in_process(tmp_path):
    with pytest.raises(LateenError, match=r"wan = Role\(\)"):
        Harness(sources.with_body(tmp_path, 'return forward("wan")'))


class Crossing(NetworkFunction):
    def process(self, packet):
        return reply() if packet.dst_port == ECHO else forward(12 - packet.ingress_port)


@pytest.mark.parametrize(("target", "can_reply"), [("xdp", True), ("nfp", True), ("doca", False)])
def test_a_nic_completes_a_packet_whose_port_is_chosen(target, can_reply):
    """DOCA's ports are paired, so what goes back is the host's."""
    need_bpf()
    nf = Harness.on_ports([5, 7], Crossing, target=target)
    assert [nf.send(asking(0), port=port).port for port in (5, 7) * 5] == [7, 5] * 5
    crossed = nf._engine.completed_on_nic
    assert [nf.send(asking(ECHO), port=7).port for _ in range(5)] == [7] * 5
    assert crossed >= 4 and (nf._engine.completed_on_nic > crossed) == can_reply


def test_a_python_loop_sends_copies_and_counts_them_apart():
    class Queue(Port):
        def __init__(self, role, waiting=(), room=9):
            super().__init__(role)
            self.role, self.waiting, self.room, self.sent = role, [*waiting], room, []

        def receive(self):
            return Batch.of(map(Frame, self.waiting)) if self.waiting else None

        def send(self, batch):
            self.sent += batch.forwarded()[: self.room]
            return max(batch.count - self.room, 0)

    frames = [bytes(asking(FLOOD, n, filtered=[3])) for n in range(3)]
    ports = [Queue("a", frames), Queue("b", room=1), Queue("monitor"), Queue("7")]
    loop, engine = PacketLoop(ports), Harness.on_ports([p.role for p in ports], Everything)._engine
    loop.reasons = engine.reasons
    loop.poll(lambda _, batch: engine.process(batch))
    counts = loop.counts()
    assert [len(port.sent) for port in ports] == [0, 1, 0, 3]
    assert (counts[PACKETS], counts[FORWARDED], counts[COPIES], drops_in(counts)) == (3, 3, 6, {})
    assert drops_in(counts, "dropped_copies") == {"filtered": 3, "send queue full": 2}
