"""The NAT's promises. Expected packets are built afresh by scapy, checksums included."""

import pytest
from scapy.contrib.mpls import MPLS
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_LSRR, IPOption_Router_Alert, fragment
from scapy.layers.l2 import ARP, GRE, LLC, SNAP, CookedLinux, CookedLinuxV2, Dot1AD, Dot1Q, Loopback
from scapy.layers.ppp import PPP, PPPoE
from scapy.layers.sctp import SCTP, SCTPChunkData

from dataplane.testing import Harness
from nf.nat import Nat
from tests.support.harnesses import rested
from tests.support.packets import (
    assert_becomes,
    destination,
    echo,
    ether,
    icmp_error,
    ip,
    source,
    tcp,
    too_big,
    udp,
)

PUBLIC = "203.0.113.1"
HOST, NEIGHBOUR = ("10.0.0.2", 5000), ("10.0.0.3", 5000)
MAPPED = (PUBLIC, 5000)
SERVER, OTHER_PORT, STRANGER = ("192.0.2.1", 7000), ("192.0.2.1", 7001), ("192.0.2.9", 7000)


@pytest.fixture
def make(target):
    return lambda **settings: Harness(Nat, target, **{"public": PUBLIC, "sessions": 64} | settings)


@pytest.fixture
def nat(target):
    return rested(Nat, target, public=PUBLIC, sessions=64)


@pytest.mark.parametrize("build", [udp, tcp])
def test_a_request_and_its_reply_are_translated(nat, build):
    assert_becomes(nat, build(HOST, SERVER), build(MAPPED, SERVER))
    assert_becomes(nat, build(SERVER, MAPPED), build(SERVER, HOST))


def test_two_hosts_with_one_port_are_told_apart(nat):
    nat.send(udp(HOST, SERVER))
    second = source(nat.send(udp(NEIGHBOUR, SERVER)))
    assert second != MAPPED
    assert_becomes(nat, udp(NEIGHBOUR, SERVER), udp(second, SERVER))
    assert_becomes(nat, udp(SERVER, second), udp(SERVER, NEIGHBOUR))


def test_mapping_is_endpoint_independent(nat):
    nat.send(udp(HOST, SERVER))
    assert len({source(nat.send(udp(NEIGHBOUR, to))) for to in (SERVER, OTHER_PORT, STRANGER)}) == 1


def test_a_replacement_port_keeps_its_range_and_parity(nat):
    for port in (123, 124, 5000, 5001):
        nat.send(udp((HOST[0], port), SERVER))
        _, given = source(nat.send(udp((NEIGHBOUR[0], port), SERVER)))
        assert (given != port, given < 1024, given % 2) == (True, port < 1024, port % 2)


@pytest.mark.parametrize(
    ("filtering", "admitted"),
    [
        ("endpoint-independent", [True, True, True]),
        ("address-dependent", [True, True, False]),
        ("address-and-port-dependent", [True, False, False]),
    ],
)
def test_filtering(make, filtering, admitted):
    nat = make(filtering=filtering)
    nat.send(udp(HOST, SERVER))
    assert [nat.send(udp(s, MAPPED)).forwarded for s in (SERVER, OTHER_PORT, STRANGER)] == admitted
    assert nat.drops.get("filtered", 0) == admitted.count(False)


def test_an_address_is_no_longer_admitted_once_its_sessions_end(make):
    nat = make(filtering="address-dependent")
    nat.send(udp(HOST, STRANGER))
    nat.wait(200)
    nat.send(udp(HOST, SERVER))
    nat.wait(200)
    assert nat.send(udp(STRANGER, MAPPED)).reason == "filtered"
    assert nat.send(udp(OTHER_PORT, MAPPED)).forwarded


def test_unsolicited_packets_are_dropped(nat):
    nat.send(udp(HOST, SERVER))
    for packet in (
        udp(SERVER, (PUBLIC, 5001)),
        tcp(SERVER, MAPPED, "S"),
        echo(SERVER[0], PUBLIC, 1),
    ):
        assert nat.send(packet).reason == "no mapping"


def test_a_host_keeps_one_address_of_the_pool(make):
    pool = [f"203.0.113.{number}" for number in (1, 2, 9)]
    nat, used = make(public=pool), set()
    for number in range(1, 16):
        host = f"10.0.0.{number}"
        packets = (udp((host, 1), SERVER), tcp((host, 2000), STRANGER), echo(host, SERVER[0], 7))
        (address,) = {nat.send(packet).packet[IP].src for packet in packets}
        used.add(address)
    assert used == set(pool)


def test_udp_and_icmp_sessions_expire_when_idle(nat):
    nat.send(udp(HOST, SERVER))
    nat.send(echo(HOST[0], SERVER[0], 9))
    nat.wait(60)
    assert nat.send(echo(SERVER[0], PUBLIC, 9, reply=True)).dropped
    nat.wait(239.999)
    assert nat.send(udp(SERVER, MAPPED)).forwarded
    nat.wait(300)
    assert nat.send(udp(SERVER, MAPPED)).reason == "no mapping"
    assert len(nat.nf.sessions) == len(nat.nf.mappings) == 0
    assert source(nat.send(udp(NEIGHBOUR, SERVER))) == MAPPED


@pytest.mark.parametrize(
    ("segments", "timeout"),
    [
        (">S", 240),
        (">S >S", 240),
        (">S <SA >A", 7440),
        (">S <S", 240),
        (">S <S >SA <SA", 7440),
        (">S <SA", 240),
        (">S <SA <SA <A", 240),
        (">S >A", 240),
        (">A", 7440),
        (">S <SA >FA", 7440),
        (">S <SA >FA <FA >A", 240),
        (">S <SA <R", 240),
        (">S <SA <R >A", 7440),
        (">S <SA >A <S", 7440),
        (">S <SA >FA <FA >S", 240),
        (">S <SA >FA <FA >S <SA >A", 7440),
    ],
)
def test_tcp_timeouts_follow_the_connection(nat, segments, timeout):
    for side, *flags in segments.split():
        ends = (HOST, SERVER) if side == ">" else (SERVER, MAPPED)
        assert nat.send(tcp(*ends, "".join(flags))).forwarded
    probe = icmp_error(SERVER[0], PUBLIC, tcp(MAPPED, SERVER))
    nat.wait(timeout - 0.001)
    assert nat.send(probe).forwarded
    # The probe is an ICMP error, so this also shows that those refresh nothing.
    nat.wait(0.001)
    assert nat.send(probe).dropped


def test_closing_one_connection_leaves_another_through_the_same_mapping(nat):
    nat.send(tcp(HOST, SERVER))
    nat.send(tcp(HOST, STRANGER, "R"))
    nat.wait(1000)
    assert destination(nat.send(tcp(SERVER, MAPPED))) == HOST
    assert source(nat.send(tcp(NEIGHBOUR, SERVER))) != MAPPED


def test_hairpinning_shows_the_public_source(nat):
    nat.send(udp(HOST, SERVER))
    caller = (NEIGHBOUR[0], 6000)
    assert_becomes(nat, udp(caller, MAPPED), udp((PUBLIC, 6000), HOST))
    assert_becomes(nat, udp(HOST, (PUBLIC, 6000)), udp(MAPPED, caller))
    error = icmp_error(HOST[0], PUBLIC, udp((PUBLIC, 6000), HOST))
    assert_becomes(nat, error, icmp_error(PUBLIC, caller[0], udp(caller, MAPPED)))


def test_echo_identifiers_are_translated(nat):
    assert_becomes(nat, echo(HOST[0], SERVER[0], 2000), echo(PUBLIC, SERVER[0], 2000))
    given = nat.send(echo(NEIGHBOUR[0], SERVER[0], 2000)).packet[ICMP].id
    assert given != 2000
    reply = echo(SERVER[0], PUBLIC, given, reply=True)
    assert_becomes(nat, reply, echo(SERVER[0], NEIGHBOUR[0], 2000, reply=True))


def test_an_echo_reply_of_all_zeros_gets_the_checksum_that_verifies(nat):
    given = nat.send(ether() / ip(HOST[0], SERVER[0]) / ICMP(id=0)).packet[ICMP].id
    reply = ether() / ip(SERVER[0], PUBLIC) / ICMP(type=0, id=given)
    assert_becomes(nat, reply, ether() / ip(SERVER[0], HOST[0]) / ICMP(type=0, chksum=0xFFFF))


def test_a_port_forward_is_open_to_all_and_never_given_away(make):
    nat = make(
        forwards={"port": 5000, "to": "10.0.0.80", "to_port": 80}, filtering="address-dependent"
    )
    web = ("10.0.0.80", 80)
    assert source(nat.send(tcp(HOST, SERVER))) != MAPPED
    for _ in range(2):
        assert_becomes(nat, tcp(STRANGER, MAPPED, "S"), tcp(STRANGER, web, "S"))
        assert_becomes(nat, tcp(web, STRANGER, "SA"), tcp(MAPPED, STRANGER, "SA"))
        nat.wait(100_000)
    assert nat.send(udp(STRANGER, MAPPED)).reason == "no mapping"


def test_every_port_is_used_before_drops_are_counted(make):
    nat = make(ports="2000-2009")
    results = []
    for number in range(1, 14):
        results.append(sent := nat.send(udp((f"10.0.0.{number}", 5000), SERVER)))
        assert sent.dropped or nat.send(udp(SERVER, source(sent))).forwarded
    assert sorted(source(result)[1] for result in results[:10]) == list(range(2000, 2010))
    assert nat.drops == {"ports exhausted": 3}
    assert nat.send(tcp(HOST, SERVER)).forwarded
    nat.wait(300)
    assert nat.send(udp(("10.0.0.99", 1), SERVER)).forwarded


def test_a_full_table_drops_new_flows_only(make):
    nat = make()
    for port in range(2000, 2070):
        nat.send(udp((HOST[0], port), SERVER))
    assert nat.drops == {"table full": 6}
    assert len(nat.nf.mappings) == 64
    assert nat.send(udp(SERVER, (PUBLIC, 2000))).forwarded


def test_what_is_not_the_nats_business_passes_unchanged(nat):
    for packet in (
        udp(HOST, ("192.168.1.1", 53)),
        udp(HOST, ("224.0.0.251", 5353)),
        udp(HOST, ("255.255.255.255", 67)),
        udp(SERVER, STRANGER),
        udp(SERVER, HOST),
        udp(("fd00::1", 1), ("2001:db8::1", 2)),
        ether() / ARP(psrc=HOST[0], pdst=SERVER[0], hwsrc="02:00:00:00:00:01"),
        b"",
        b"short",
    ):
        assert_becomes(nat, packet, packet)


def test_an_inside_address_never_leaves(nat):
    header = {"src": HOST[0], "dst": SERVER[0]}
    for packet, reason in (
        (ether() / IP(**header, proto=33) / bytes(20), "unsupported protocol"),
        (ether() / IP(**header, ihl=4) / UDP(), "malformed"),
        (ether() / IP(**header, version=5) / UDP(), "malformed"),
        (ether() / IP(**header, len=19) / UDP(), "malformed"),
        (ether() / IP(**header, proto=6, flags="MF") / bytes(8), "malformed"),
        (bytes(udp(HOST, SERVER))[:31], "malformed"),
        (bytes(ether())[:12] + b"\x81\0\0\1" * 9 + bytes(udp(HOST, SERVER))[12:], "malformed"),
        (icmp_error(HOST[0], SERVER[0], udp(SERVER, HOST)), "ICMP error without a session"),
        (icmp_error(HOST[0], SERVER[0], udp(SERVER, HOST), kind=5), "ICMP redirect"),
    ):
        assert nat.send(packet).reason == reason


@pytest.mark.parametrize(
    "load", [GRE() / b"tunnel", SCTP(sport=9, dport=10) / SCTPChunkData(data=b"x")]
)
def test_protocols_without_usable_ports_get_the_address_alone(nat, load):
    assert_becomes(
        nat, ether() / ip(HOST[0], SERVER[0]) / load, ether() / ip(PUBLIC, SERVER[0]) / load
    )
    assert nat.send(ether() / ip(NEIGHBOUR[0], SERVER[0]) / load).reason == "address in use"
    back = SCTP(sport=10, dport=9) if SCTP in load else load
    assert_becomes(
        nat, ether() / ip(SERVER[0], PUBLIC) / back, ether() / ip(SERVER[0], HOST[0]) / back
    )


def test_every_link_layer(nat):
    for link in (
        ether() / Dot1Q(vlan=5),
        ether() / Dot1AD(vlan=7) / Dot1Q(vlan=5) / Dot1Q(vlan=3),
        ether() / MPLS(s=0) / MPLS(s=1),
        ether() / PPPoE() / PPP(b"\x00\x21"),
        ether(type=60) / LLC() / SNAP(),
        Loopback(type=2),
        CookedLinux(),
        CookedLinuxV2(),
    ):
        assert_becomes(nat, link / udp(HOST, SERVER)[IP], link / udp(MAPPED, SERVER)[IP])
    assert_becomes(nat, udp(HOST, SERVER)[IP], udp(MAPPED, SERVER)[IP])


def test_ip_options_are_stepped_over(nat):
    def packet(end, option):
        return ether() / ip(end[0], SERVER[0], options=[option]) / TCP(sport=end[1], dport=7000)

    for option in (IPOption_Router_Alert(), IPOption_LSRR(routers=["192.0.2.200"])):
        assert_becomes(nat, packet(HOST, option), packet(MAPPED, option))


def test_a_udp_checksum_of_zero_stays_zero(nat):
    assert_becomes(nat, udp(HOST, SERVER, chksum=0), udp(MAPPED, SERVER, chksum=0))


def test_a_computed_udp_checksum_of_zero_is_sent_as_ffff(nat):
    filler = bytes(udp(MAPPED, SERVER, b"\0\0"))[40:42]
    assert nat.send(udp(HOST, SERVER, filler)).packet[UDP].chksum == 0xFFFF


def test_a_computed_tcp_checksum_of_zero_stays_zero(nat):
    filler = bytes(tcp(MAPPED, SERVER, payload=b"\0\0"))[50:52]
    assert nat.send(tcp(HOST, SERVER, payload=filler)).packet[TCP].chksum == 0


@pytest.mark.parametrize("quoted", [28, 36, 38, None])
@pytest.mark.parametrize("build", [udp, tcp])
def test_icmp_errors_are_translated_with_their_quote(nat, build, quoted):
    nat.send(build(HOST, SERVER))
    mapped = source(nat.send(build(NEIGHBOUR, SERVER)))
    inbound = icmp_error("198.51.100.1", PUBLIC, build(mapped, SERVER), quoted=quoted)
    expected = icmp_error("198.51.100.1", NEIGHBOUR[0], build(NEIGHBOUR, SERVER), quoted=quoted)
    assert_becomes(nat, inbound, expected)
    outbound = icmp_error("10.0.0.254", SERVER[0], build(SERVER, NEIGHBOUR), quoted=quoted)
    assert_becomes(
        nat, outbound, icmp_error(PUBLIC, SERVER[0], build(SERVER, mapped), quoted=quoted)
    )


def test_an_error_about_an_echo_is_translated(nat):
    nat.send(echo(HOST[0], SERVER[0], 2000))
    sent = nat.send(echo(NEIGHBOUR[0], SERVER[0], 2000)).data
    expected = icmp_error(
        "198.51.100.1", NEIGHBOUR[0], echo(NEIGHBOUR[0], SERVER[0], 2000), kind=11
    )
    assert_becomes(nat, icmp_error("198.51.100.1", PUBLIC, sent, kind=11), expected)


def test_fragments_follow_their_first_and_keep_their_payload(nat):
    nat.send(udp(HOST, SERVER))
    mapped = source(nat.send(udp(NEIGHBOUR, SERVER)))
    # A later fragment that begins like the first host's ports.
    payload = bytes(16) + bytes(UDP(sport=SERVER[1], dport=MAPPED[1])) * 6

    def pieces(src, dst):
        return fragment(udp(src, dst, payload), 24)

    for piece, expected in reversed(
        [*zip(pieces(NEIGHBOUR, SERVER), pieces(mapped, SERVER), strict=True)]
    ):
        assert_becomes(nat, piece, expected)
    assert nat.send(pieces(SERVER, mapped)[1]).reason == "fragment without its first"
    for piece, expected in zip(pieces(SERVER, mapped), pieces(SERVER, NEIGHBOUR), strict=True):
        assert_becomes(nat, piece, expected)
    assert len(nat.nf.sessions) == 2


def test_padding_stays_out_of_lengths_and_checksums(nat):
    padding = b"\xaa" * 30
    assert_becomes(
        nat, bytes(udp(HOST, SERVER, b"x")) + padding, bytes(udp(MAPPED, SERVER, b"x")) + padding
    )
    # Here the padding lies where the quoted TCP checksum would.
    nat.send(tcp(HOST, SERVER))
    error = bytes(icmp_error(SERVER[0], PUBLIC, tcp(MAPPED, SERVER), quoted=28))
    expected = bytes(icmp_error(SERVER[0], HOST[0], tcp(HOST, SERVER), quoted=28))
    assert_becomes(nat, error + padding, expected + padding)


def test_an_ip_length_of_zero_is_segmentation_offload(nat):
    def offloaded(end):
        segment = bytes(tcp(end, SERVER, payload=bytes(3000))[TCP])
        return ether() / ip(end[0], SERVER[0], len=0, proto=6) / segment

    assert_becomes(nat, offloaded(HOST), offloaded(MAPPED))


@pytest.mark.parametrize("snap_length", [34, 37, 38, 50, 52, 54, 68])
def test_a_short_snap_length_does_not_stop_translation(nat, snap_length):
    whole, expected = (bytes(tcp(end, SERVER, payload=b"x" * 99)) for end in (HOST, MAPPED))
    assert_becomes(nat, whole[:snap_length], expected[:snap_length], wire_length=len(whole))


def test_a_checksum_that_was_wrong_stays_wrong_by_as_much(nat):
    right_before, right_after = (
        int.from_bytes(bytes(tcp(end, SERVER))[50:52]) for end in (HOST, MAPPED)
    )
    result = nat.send(tcp(HOST, SERVER, chksum=0x1234))
    assert source(result) == MAPPED
    assert (result.packet[TCP].chksum - right_after) % 0xFFFF == (0x1234 - right_before) % 0xFFFF


@pytest.mark.parametrize("router", ["172.16.9.1", "10.9.9.9"])
def test_an_error_from_an_outside_router_with_a_private_address_is_translated(nat, router):
    nat.send(tcp(HOST, SERVER))
    error = too_big(router, PUBLIC, tcp(MAPPED, SERVER))
    assert_becomes(nat, error, too_big(router, HOST[0], tcp(HOST, SERVER)))


def test_the_segment_size_is_clamped_both_ways_and_only_downwards(make):
    nat = make(mss=1400)
    for before, after in ((1460, 1400), (1200, 1200)):
        for padding in ([], [("NOP", None)], [("WScale", 7), ("SAckOK", b"")]):
            sent, left = ({"options": [*padding, ("MSS", size)]} for size in (before, after))
            assert_becomes(nat, tcp(HOST, SERVER, "S", **sent), tcp(MAPPED, SERVER, "S", **left))
            assert_becomes(nat, tcp(SERVER, MAPPED, "SA", **sent), tcp(SERVER, HOST, "SA", **left))


@pytest.mark.parametrize(
    "tag",
    [
        "8926 00000001",
        "893f 000000010000",
        "8909 010100010010",
        "892f 00000001",
        "8903 0040 020000000004 020000000003",
        "88e7 00000007 020000000004 020000000003",
        "d28b 0001 0010 0000000100000002",
        "d28b 0001 0120 000100000002",
        "8926 00000001 8100 0005",
    ],
)
def test_ip_is_found_behind_a_switchs_tag(nat, tag):
    def tagged(packet):
        return bytes(packet)[:12] + bytes.fromhex(tag) + bytes(packet)[12:]

    assert_becomes(nat, tagged(udp(HOST, SERVER)), tagged(udp(MAPPED, SERVER)))
