"""`nat64`, judged by packets that scapy builds afresh."""

import random
from ipaddress import IPv4Address, IPv6Address, IPv6Network

import pytest
from scapy.layers.inet import ICMP, IP, UDP, defragment, fragment
from scapy.layers.inet6 import (
    ICMPv6DestUnreach,
    ICMPv6EchoReply,
    ICMPv6EchoRequest,
    ICMPv6ParamProblem,
    ICMPv6TimeExceeded,
    IPv6,
    IPv6ExtHdrDestOpt,
    defragment6,
)
from scapy.layers.l2 import GRE, Dot1Q, Ether
from scapy.utils import checksum, wrpcap

import lateen
from dataplane import LateenError
from dataplane.ports.batch import Frame
from dataplane.testing import Harness
from nf.nat64 import Nat64
from nf.nat64.embedding import Embedding
from nf.nat64.hosts import usual_number
from tests.support import random_packets
from tests.support.collectors import ipfix_columns, ipfix_saved_in, lines_of
from tests.support.conformance import assert_conforms
from tests.support.harnesses import rested
from tests.support.packets import (
    assert_becomes,
    destination,
    echo,
    ether,
    fragments,
    ip,
    source,
    tcp,
    too_big,
    udp,
)

PUBLIC, PREFIX = "203.0.113.1", "2001:db8:64::"
HOST, OTHER, FORWARDED = (("2001:db8:1::" + last, 5000) for last in ("2", "3", "80"))
SERVER, SEEN_SERVER = ("198.51.100.9", 53), (PREFIX + "198.51.100.9", 53)
MAPPED = PUBLIC, 5000
SETTINGS = {
    "public": PUBLIC,
    "prefix": PREFIX + "/96",
    "sessions": 8,
    "forwards": [{"protocol": "udp", "port": 8080, "to": FORWARDED[0], "to_port": 5000}],
}


@pytest.fixture
def nat(target):
    return rested(Nat64, target, **SETTINGS)


def assert_leaves_as(nat, packet, expected):
    """The IPv4 id is the translator's to choose."""
    result = nat.send(packet)
    assert result.forwarded, result.reason
    expected[IP].id = result.packet[IP].id
    assert result.data == bytes(expected)


@pytest.mark.parametrize("build", [tcp, udp])
def test_a_conversation_is_translated_both_ways(nat, build):
    sent, expected = build(HOST, SEEN_SERVER, payload=b"odd"), build(MAPPED, SERVER, payload=b"odd")
    sent[IPv6].tc = expected[IP].tos = 0xB9
    assert_leaves_as(nat, sent, expected)
    assert_becomes(nat, build(SERVER, MAPPED), build(SEEN_SERVER, HOST))


def test_hosts_that_share_a_port_are_kept_apart_and_forgotten(nat):
    first, second = (source(nat.send(udp(host, SEEN_SERVER))) for host in (HOST, OTHER))
    assert first == MAPPED != second
    assert destination(nat.send(udp(SERVER, second))) == OTHER
    assert len(nat.nf.hosts.numbers) == 2
    nat.wait(301)
    assert nat.send(udp(SERVER, first)).reason == "no mapping"
    assert len(nat.nf.hosts.numbers) == 0


def test_hosts_whose_numbers_collide_are_kept_apart(nat):
    # Another upper half, and the lower half that makes up for it.
    mixed = [high * 0x9E3779B97F4A7C15 % 2**64 for high in (0x20010DB800010000, 0x20010DB800020000)]
    low = 0x80 ^ mixed[0] ^ mixed[0] >> 32 ^ mixed[1] ^ mixed[1] >> 32
    twin = str(IPv6Address(0x20010DB800020000 << 64 | low)), 5000
    assert len({usual_number(int(IPv6Address(host[0]))) for host in (twin, FORWARDED)}) == 1
    assert source(nat.send(udp(twin, SEEN_SERVER))) == MAPPED
    assert destination(nat.send(udp(SERVER, (PUBLIC, 8080)))) == FORWARDED
    assert destination(nat.send(udp(SERVER, MAPPED))) == twin


def test_a_port_forward_is_reached_from_outside_and_by_a_hairpin(nat):
    assert_becomes(nat, udp(SERVER, (PUBLIC, 8080)), udp(SEEN_SERVER, FORWARDED))
    assert source(nat.send(udp(FORWARDED, SEEN_SERVER))) == (PUBLIC, 8080)
    assert_becomes(nat, udp(HOST, (PREFIX + PUBLIC, 8080)), udp((PREFIX + PUBLIC, 5000), FORWARDED))


def test_ping(nat):
    request = ether() / ip(HOST[0], SEEN_SERVER[0]) / ICMPv6EchoRequest(id=7, seq=1, data=b"ping")
    assert_leaves_as(nat, request, echo(PUBLIC, SERVER[0], 7))
    reply = ether() / ip(SEEN_SERVER[0], HOST[0]) / ICMPv6EchoReply(id=7, seq=1, data=b"ping")
    assert_becomes(nat, echo(SERVER[0], PUBLIC, 7, reply=True), reply)


def test_errors_are_translated_with_their_quotes(nat):
    sent, reply = tcp(HOST, SEEN_SERVER), tcp(SERVER, MAPPED, payload=bytes(1300))
    reply[IP].id, reply[IP].flags = 0, "DF"
    left, entered = nat.send(sent).packet, nat.send(reply).packet
    error = too_big("192.0.2.1", PUBLIC, left, 1400)
    assert_becomes(nat, error, too_big(PREFIX + "192.0.2.1", HOST[0], sent, 1420))
    error = too_big("fe80::1", SEEN_SERVER[0], bytes(entered)[:114], 1280)
    assert_leaves_as(nat, error, too_big(PUBLIC, SERVER[0], bytes(reply)[:94], 1260))
    stray = ether() / ip(HOST[0], SEEN_SERVER[0]) / ICMPv6TimeExceeded() / udp(SEEN_SERVER, HOST)[1]
    assert nat.send(stray).reason == "ICMP error without a session"


@pytest.mark.parametrize(
    ("six", "four"),
    [
        (ICMPv6DestUnreach(code=3), ICMP(type=3, code=1)),
        (ICMPv6ParamProblem(ptr=7), ICMP(type=12, ptr=8)),
        (ICMPv6ParamProblem(ptr=30), ICMP(type=12, ptr=16)),
    ],
)
def test_an_errors_code_and_pointer_are_translated(nat, six, four):
    nat.send(udp(HOST, SEEN_SERVER))
    error = ether() / ip(HOST[0], SEEN_SERVER[0]) / six / udp(SEEN_SERVER, HOST)[1]
    result = nat.send(error).data
    assert (result[34:36], result[38:42]) == (bytes(four)[:2], bytes(four)[4:])
    assert checksum(result[34:]) == checksum(result[42:62]) == 0


def test_fragments_can_be_reassembled_beyond_it(nat):
    payload = bytes(range(200))
    parts = [nat.send(part).packet for part in fragments(udp(HOST, SEEN_SERVER, payload))]
    (whole,) = defragment(parts)
    assert bytes(whole[UDP]) == bytes(udp(MAPPED, SERVER, payload))[34:]
    parts = [nat.send(part).packet[IPv6] for part in fragments(udp(SERVER, MAPPED, payload))]
    assert bytes(defragment6(parts).payload) == bytes(udp(SEEN_SERVER, HOST, payload))[54:]


def test_tags_stay_and_extension_headers_go_and_udp_gains_a_checksum(nat):
    tag, datagram = ether() / Dot1Q(vlan=5), UDP(sport=5000, dport=53) / b"data"
    sent = tag / ip(HOST[0], SEEN_SERVER[0]) / IPv6ExtHdrDestOpt() / datagram
    assert_leaves_as(nat, sent, tag / ip(PUBLIC, SERVER[0]) / datagram)
    assert_becomes(nat, udp(SERVER, MAPPED, chksum=0), udp(SEEN_SERVER, HOST))


def test_what_is_not_translated(nat):
    for packet in (udp(HOST, OTHER), udp(("10.0.0.1", 1), SERVER)):
        assert_becomes(nat, packet, packet)
    for packet, reason in (
        (udp((PREFIX + "1.2.3.4", 1), SEEN_SERVER), "not an inside host"),
        (udp(HOST, (PREFIX + "127.0.0.1", 53)), "address not allowed"),
        (udp(("224.0.0.1", 53), MAPPED), "address not allowed"),
        (ether() / ip(HOST[0], SEEN_SERVER[0]) / GRE(), "unsupported protocol"),
        (ether() / ip(SERVER[0], PUBLIC) / GRE(), "unsupported protocol"),
        (ether() / ip(SERVER[0], PUBLIC) / ICMP(type=13), "no mapping"),
        (fragments(udp(SERVER, (PUBLIC, 8080), bytes(200), chksum=0))[0], "cannot translate"),
    ):
        assert nat.send(packet).reason == reason


def test_the_well_known_prefix_is_for_global_addresses():
    nat = Harness(Nat64, public=PUBLIC, sessions=8)
    assert nat.send(udp(HOST, ("64:ff9b::10.0.0.1", 53))).reason == "address not allowed"
    assert destination(nat.send(udp(HOST, ("64:ff9b::8.8.8.8", 53)))) == ("8.8.8.8", 53)


@pytest.mark.parametrize(
    ("prefix", "embedded"),
    [
        ("2001:db8::/32", "2001:db8:c000:221::"),
        ("2001:db8:100::/40", "2001:db8:1c0:2:21::"),
        ("2001:db8:122::/48", "2001:db8:122:c000:2:2100::"),
        ("2001:db8:122:300::/56", "2001:db8:122:3c0:0:221::"),
        ("2001:db8:122:344::/64", "2001:db8:122:344:c0:2:2100::"),
        ("2001:db8:122:344::/96", "2001:db8:122:344::192.0.2.33"),
    ],
)
def test_the_examples_of_rfc_6052(prefix, embedded):
    embedding = Embedding(IPv6Network(prefix))
    four, six = int(IPv4Address("192.0.2.33")), int(IPv6Address(embedded))
    assert (embedding.ipv6_of(four), embedding.ipv4_of(six)) == (six, four)


def test_a_prefix_of_another_length_is_refused():
    with pytest.raises(LateenError, match="`prefix` must be a /32"):
        Harness("nat64", public=PUBLIC, prefix="2001:db8::/80")


def test_a_scanning_host_does_not_starve_another(nat):
    kept = source(nat.send(udp(OTHER, SEEN_SERVER)))
    for port in range(1, 40):
        nat.send(udp(HOST, (SEEN_SERVER[0], port)))
    assert nat.send(udp((OTHER[0], 5001), SEEN_SERVER)).forwarded
    assert destination(nat.send(udp(SERVER, kept))) == OTHER


def logged(folder, log, **settings):
    packets = [udp(HOST, SEEN_SERVER), ether(type=0x88B5)]
    packets[0].time, packets[1].time = 1_700_000_000, 1_700_001_000
    wrpcap(str(folder / "in.pcap"), packets)
    settings = SETTINGS | settings | {"log": log}
    assert lateen.replay("nat64", folder / "in.pcap", settings, target="python").warnings == []


@pytest.mark.parametrize("blocks", [{}, {"port_block": 64}])
def test_logs_name_the_ipv6_host(tmp_path, blocks):
    logged(tmp_path, tmp_path / "log", **blocks)
    lines = lines_of(tmp_path / "log")
    assert [(line["event"], line["inside_address"], line["public_address"]) for line in lines] == [
        (event, HOST[0], PUBLIC) for event in ("open", "close")
    ]


def test_its_ipfix_has_the_events_of_rfc_8158(tmp_path):
    with ipfix_saved_in(tmp_path / "log.ipfix") as collector:
        logged(tmp_path, collector)
    fields = "nat_event srcaddrv6 post_natsource_ipv4_address post_natdestination_ipv4_address"
    assert ipfix_columns(tmp_path / "log.ipfix", *fields.split()) == [
        ["6", "7"],
        *([value] * 2 for value in (HOST[0], PUBLIC, SERVER[0])),
    ]


def test_it_conforms_and_no_host_outlasts_its_sessions():
    settings = {"public": PUBLIC, "prefix": "2001:db8:1::/48", "sessions": 12, "udp_timeout": "2s"}
    rng, frames = random.Random(1), []
    for frame in random_packets.frames(3, 4000):
        # The address within 2001:db8:1::80 would be 0.0.0.0.
        data = frame.data.replace(
            IPv6Address("2001:db8:1::80").packed, IPv6Address("2001:db8:1:808:8:800::").packed
        )
        frames.append(frame._replace(data=data))
        if rng.random() < 0.2:
            reply = rng.choice([tcp, udp])(("8.8.8.8", 53), (PUBLIC, rng.choice([80, 1024])))
            frames.append(Frame(bytes(reply), frame.time))
    made = []

    def make():
        made.append(Nat64(Nat64.Config(**settings)))
        return made[-1]

    fates = assert_conforms(make, frames, on_nic=500, is_large=True, also={"doca": 10})
    assert {"malformed", "no mapping", "not an inside host", "cannot translate"} <= set(fates)
    pairs = zip(fates, frames, strict=True)
    lengths = [len(fate[0]) - len(sent.data) for fate, sent in pairs if isinstance(fate, tuple)]
    assert lengths.count(20) > 50 and lengths.count(-20) > 50
    hosts = sum(host.sessions for _, host in made[0].hosts.numbers.items())
    assert hosts == len(made[0].sessions) > 0


def test_a_large_packet_without_df_is_fragmented_to_the_least_mtu(target):
    nat, content = Harness("nat64", target, public="203.0.113.1"), bytes(range(250)) * 12
    host, server = ("2001:db8::1", 5000), ("64:ff9b::8.8.8.8", 53)
    nat.send(udp(host, server))
    large = udp(("8.8.8.8", 53), ("203.0.113.1", 5000), content)
    for arriving in ([large], fragment(Ether(bytes(large)), 1480)):
        pieces = [piece[IPv6] for each in arriving for piece in nat.send(each).by_port[2]]
        assert max(map(len, pieces)) == 1280
        assert bytes(defragment6(pieces))[40:] == bytes(udp(server, host, content))[54:]
    large[IP].flags = "DF"
    assert len(nat.send(large).data) == len(large) + 20
