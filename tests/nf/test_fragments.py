"""Fragments that share an id, fill a table, or overtake their first."""

import pytest
from scapy.layers.inet import IP, defragment
from scapy.layers.inet6 import IPv6ExtHdrFragment
from scapy.utils import rdpcap, wrpcap

import lateen
from dataplane import SECOND, Flow, Fragments, NetworkFunction, forward
from dataplane.ports.batch import Batch, Frame
from dataplane.targets.choice import TargetChoice
from dataplane.testing import Harness
from nf.nat import Nat
from nf.natlb import NatLb
from testbed.replay import Session
from tests.support.outside import lateen_json
from tests.support.packets import fragments, source, udp

PUBLIC, SERVER, DATA = "203.0.113.1", ("192.0.2.1", 53), bytes(range(200))
HOSTS = ("10.0.0.2", 5000), ("10.0.0.3", 5001)
SERVICE = {"vip": PUBLIC, "port": 53, "protocol": "udp", "backends": "10.1.0.1"}
SETTINGS = {
    "nat": {"public": PUBLIC, "forwards": {"port": 53, "protocol": "udp", "to": "10.1.0.1"}},
    "firewall": {"default": "allow"},
    "lb": {"services": SERVICE},
    "natlb": {"services": SERVICE},
    "firewall,lb": {"default": "allow", "services": SERVICE, "mode": "ipip"},
}


def test_two_hosts_datagrams_with_one_id_are_reassembled_apart(target):
    nat = Harness(Nat, target, public=PUBLIC, sessions=64)
    first, second = (fragments(udp(host, SERVER, DATA)) for host in HOSTS)
    mixed = [piece for pair in zip(first, second[::-1], strict=True) for piece in pair]
    left = [nat.send(piece).packet for piece in mixed]
    assert left[0][IP].id == first[0][IP].id != left[1][IP].id
    wholes = defragment(sorted(left, key=lambda piece: piece[IP].frag))
    for whole, host in zip(sorted(wholes, key=lambda p: p.sport), HOSTS, strict=True):
        expected = udp((PUBLIC, host[1]), SERVER, DATA)
        expected[IP].id = whole[IP].id
        assert bytes(whole) == bytes(expected)


def test_so_are_two_clients_at_an_ipv6_backend(target):
    vip = ("2001:db8::80", 53)
    service = SERVICE | {"vip": vip[0], "backends": "fd00::1"}
    natlb, ids = Harness(NatLb, target, services=service, connections=8), []
    for client in (("2001:db8:c::1", 5000), ("2001:db8:c::2", 5001)):
        left = [natlb.send(piece).packet for piece in fragments(udp(client, vip, DATA))]
        expected = fragments(udp((vip[0], client[1]), ("fd00::1", 53), DATA))
        ids.append(left[0][IPv6ExtHdrFragment].id)
        for piece in expected:
            piece[IPv6ExtHdrFragment].id = ids[-1]
        assert list(map(bytes, left)) == list(map(bytes, expected))
    assert ids[0] == 9 != ids[1]


def test_later_fragments_leave_from_their_sessions_address():
    nat = Harness(Nat, public=[PUBLIC, "203.0.113.2"], sessions=64)
    address, _ = source(nat.send(udp(HOSTS[0], SERVER)))
    nat.nf.reconfigure(Nat.Config(public=list({PUBLIC, "203.0.113.2"} - {address})))
    left = [nat.send(piece).packet[IP].src for piece in fragments(udp(HOSTS[0], SERVER, DATA))]
    assert set(left) == {address}


class Following(NetworkFunction):
    def __init__(self, config):
        self.fragments = Fragments(4)

    def process(self, packet):
        packet.ip.ttl -= 1
        flow = self.fragments.complete(packet, packet.conversation(Flow))
        return packet.hold("early") if flow is None else forward()


class Holding(Following):
    def process(self, packet):
        flow = self.fragments.complete(packet, packet.conversation(Flow))
        return packet.hold("early") if flow is None else forward()


@pytest.mark.parametrize("ends", [(HOSTS[0], SERVER), (("fd00::2", 5000), ("fd00::1", 53))])
def test_finished_datagrams_give_way(target, ends):
    nf = Harness(Holding, target)
    for number in range(12):
        for piece in fragments(udp(*ends, DATA)):
            (piece[IP] if IP in piece else piece[IPv6ExtHdrFragment]).id = number
            assert nf.send(piece).forwarded


def test_a_packet_that_has_been_changed_is_not_held(target):
    later = fragments(udp(HOSTS[0], SERVER, DATA))[1]
    assert Harness(Following, target).send(later).reason == "changed, so it cannot be held"


def stamped(*timed):
    for seconds, packet in timed:
        packet.time = 1_700_000_000 + seconds
    return [packet for _, packet in timed]


@pytest.mark.parametrize("nf", SETTINGS)
def test_a_replay_gives_the_same_packets_in_whatever_order_fragments_come(nf, tmp_path):
    pieces, outputs = fragments(udp(SERVER, (PUBLIC, 53), DATA)), []
    for step in (1, -1):
        wrpcap(
            str(tmp_path / "in.pcap"), stamped(*zip((0.8, 0.9, 1.2), pieces[::step], strict=True))
        )
        result = lateen.replay(nf, tmp_path / "in.pcap", SETTINGS[nf], tmp_path / "out.pcap")
        assert (result.packets, result.forwarded, result.drops) == (3, 3, {})
        outputs.append(list(map(bytes, rdpcap(str(tmp_path / "out.pcap"))))[::step])
    assert outputs[0] == outputs[1]


def test_a_fragment_waits_only_briefly_and_is_dropped_once(tmp_path):
    first, second, third = fragments(udp(SERVER, (PUBLIC, 53), DATA))
    wrpcap(str(tmp_path / "in.pcap"), stamped((0, third), (2.5, second), (3, first)))
    options = "--set", "default=allow", "--dropped", tmp_path / "dropped.pcapng"
    result = lateen_json("replay", "firewall", tmp_path / "in.pcap", *options)
    assert (result["forwarded"], result["drops"]) == (2, {"fragment cannot be followed": 1})
    assert [bytes(each) for each in rdpcap(str(tmp_path / "dropped.pcapng"))] == [bytes(third)]


def test_a_fragment_waits_for_a_first_in_the_next_batch(target):
    pieces = fragments(udp(HOSTS[0], SERVER, DATA))[::-1]
    batches = [Batch.of([Frame(bytes(each), SECOND)]) for each in pieces]
    outcome = Session(lambda: Holding(None), TargetChoice.of(target)).play("", [batches])
    assert (outcome.summary.forwarded, outcome.summary.drops) == (3, {})
