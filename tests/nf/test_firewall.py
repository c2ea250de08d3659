import random
from ipaddress import ip_address, ip_network

import pytest
from scapy.layers.inet import TCP
from scapy.layers.inet6 import ICMPv6ND_NS
from scapy.layers.l2 import ARP

from dataplane.testing import Harness
from nf.firewall import Firewall
from tests.support.harnesses import rested
from tests.support.packets import echo, ether, fragments, ip, sctp, tcp, too_big, udp

V4 = ("10.0.0.2", 5000), ("192.0.2.1", 80)
V6 = ("fd00::2", 5000), ("2001:db8::1", 80)
RULES = [
    {"name": "no telnet", "action": "DROP", "protocol": "TCP", "dst_port": "23"},
    {"action": "accept", "src": ["10.0.0.0/8", "fd00::/8"], "dst": "any"},
    {"action": "allow", "dst": "10.0.0.80", "dst_port": [443, "8000-8010"]},
]


@pytest.fixture
def firewall(target):
    return rested(Firewall, target, rules=RULES, connections=8)


@pytest.fixture(params=[V4, V6], ids=["IPv4", "IPv6"])
def ends(request):
    return request.param


def reasons(firewall, *packets):
    return [firewall.send(packet).reason for packet in packets]


@pytest.mark.parametrize("build", [tcp, udp, sctp])
def test_a_reply_passes_only_after_its_request(firewall, ends, build):
    inside, outside = ends
    reply, stranger = build(outside, inside), build((outside[0], 81), inside)
    sent = reasons(firewall, reply, build(inside, outside), reply, stranger)
    assert sent == ["denied", None, None, "denied"]


def test_the_first_rule_that_matches_wins_and_is_counted(target, ends):
    firewall = Harness(Firewall, target, rules=RULES, connections=8)
    inside, (host, _) = ends
    assert reasons(firewall, tcp(inside, (host, 23), "S"), udp(inside, (host, 23))) == [
        "denied",
        None,
    ]
    assert firewall.nf.report()["rules that matched"] == [
        {"rule": "no telnet", "action": "deny", "packets": 1},
        {"rule": "rules[1]", "action": "allow", "packets": 1},
    ]


@pytest.mark.parametrize(("port", "passes"), [(443, 1), (7999, 0), (8000, 1), (8010, 1), (8011, 0)])
def test_port_ranges_include_both_ends(firewall, port, passes):
    assert firewall.send(udp(V4[1], ("10.0.0.80", port))).forwarded == passes


def test_a_rule_with_ports_does_not_match_an_icmp_id():
    firewall = Harness(Firewall, rules={"action": "allow", "src_port": 443})
    assert firewall.send(echo("192.0.2.1", "10.0.0.80", 443)).reason == "denied"


def test_an_echo_with_id_zero_opens_no_way_in(firewall):
    (inside, _), (outside, _) = V4
    packets = (
        echo(inside, outside, 0),
        echo(outside, inside, 0, reply=True),
        echo(outside, inside, 0),
    )
    assert reasons(firewall, *packets) == [None, None, "denied"]


def test_related_icmp_passes_and_keeps_nothing_alive(firewall, ends):
    inside, outside = ends
    error = too_big(outside[0], inside[0], udp(inside, outside))
    misdirected = too_big(inside[0], outside[0], udp(inside, outside))
    unrelated = "unrelated to any connection"
    assert reasons(firewall, error, udp(inside, outside), misdirected) == [
        unrelated,
        None,
        unrelated,
    ]
    for seconds, reason in ((119, None), (2, unrelated)):
        firewall.wait(seconds)
        assert firewall.send(error).reason == reason


def test_fragments_share_their_firsts_verdict(firewall, ends):
    inside, outside = ends
    request, reply = (fragments(udp(*pair, bytes(200))) for pair in (ends, (outside, inside)))
    assert all(reasons(firewall, *reply))
    assert not any(reasons(firewall, *request, *reply))


def test_a_fragment_that_would_overwrite_tcp_flags_is_dropped(firewall):
    (inside, _), (outside, _) = V4
    assert firewall.send(ether() / ip(inside, outside, frag=1) / TCP()).reason == "malformed"


def test_arp_and_neighbour_discovery_pass(firewall):
    solicitation = ether() / ip("2001:db8::1", "ff02::1:ff00:2", hlim=255) / ICMPv6ND_NS()
    arp = ether() / ARP(hwsrc="02:00:00:00:00:01", psrc="192.0.2.1", pdst="192.0.2.2")
    routed = ether() / ip("2001:db8::1", "fd00::2", hlim=254) / ICMPv6ND_NS()
    assert reasons(firewall, arp, solicitation, routed) == [None, None, "invalid"]


@pytest.mark.parametrize(
    ("steps", "seconds"),
    [
        (">S", 120),
        (">S <SA", 120),
        (">S <SA >A", 5 * 86400),
        (">A", 5 * 86400),
        (">A >FA <FA", 120),
        (">A <R", 120),
    ],
)
def test_a_tcp_connection_lasts_as_long_as_its_phase_allows(firewall, steps, seconds):
    for step in steps.split():
        assert firewall.send(tcp(*V4[:: 1 if step[0] == ">" else -1], step[1:])).forwarded
    for pause, left in ((seconds - 1, 1), (1, 0)):
        firewall.wait(pause)
        firewall.send(bytes(60))
        assert len(firewall.nf.ipv4.connections) == left


def test_without_midstream_only_a_syn_opens():
    firewall = Harness(Firewall, midstream=False)
    assert reasons(firewall, tcp(*V4, "A"), tcp(*V4, "S")) == ["invalid", None]


def test_a_full_table_refuses_new_connections_alone(firewall):
    packets = [udp(("10.0.0.2", port), V4[1]) for port in (*range(1, 10), 1)]
    assert reasons(firewall, *packets) == [None] * 8 + ["table full", None]


def test_many_rules_decide_as_a_search_in_order_does():
    rng, hosts = random.Random(1), [ip_address("10.0.0.0") + n * 4099 for n in range(40)]

    def prefix():
        return ip_network((rng.choice(hosts), rng.choice([14, 16, 18, 24, 32])), strict=False)

    def ports():
        first = rng.randrange(1, 300)
        return range(first, first + rng.choice([1, 1, 7, 50]))

    rules = [
        {
            "action": rng.choice(["allow", "deny"]),
            "src": prefix(),
            "dst": prefix(),
            "dst_port": ports(),
        }
        for _ in range(1000)
    ]
    firewall, outcomes = Harness(Firewall, "soft", rules=rules), []
    for number in range(1000):
        src, dst, port = rng.choice(hosts), rng.choice(hosts), rng.randrange(1, 400)
        matching = (
            r for r in rules if src in r["src"] and dst in r["dst"] and port in r["dst_port"]
        )
        outcomes.append(next(matching, {"action": "default"})["action"])
        result = firewall.send(udp((str(src), 1000 + number), (str(dst), port)))
        assert result.forwarded == (outcomes[-1] == "allow")
    assert min(map(outcomes.count, ("allow", "deny", "default"))) > 100


@pytest.mark.parametrize("ends", [("169.254.3.4", "169.254.9.9"), ("fe80::1", "fe80::2")])
def test_the_default_rules_allow_link_local_sources(ends):
    assert Harness(Firewall).send(udp(*zip(ends, (5000, 5001), strict=True))).forwarded


def talk(firewall, ends, steps):
    packets = (tcp(*ends[:: 1 if step[0] == ">" else -1], step[1:]) for step in steps.split())
    return reasons(firewall, *packets)


@pytest.mark.parametrize("midstream", [True, False])
def test_a_syn_that_is_denied_ends_no_connection_even_after_a_reset(ends, midstream):
    firewall = Harness(Firewall, midstream=midstream)
    assert talk(firewall, ends, ">S <SA >A <R <S <PA >PA") == [*[None] * 4, "denied", None, None]


def test_nor_does_an_echo_request_that_is_denied(firewall):
    (inside, _), (outside, _) = V4
    sent = echo(inside, outside, 0), echo(outside, inside, 0), echo(outside, inside, 0, reply=True)
    assert reasons(firewall, *sent) == [None, "denied", None]


@pytest.mark.parametrize("mode", ["ipip", "gue"])
def test_a_connection_whose_replies_go_directly_passes_and_closes(target, ends, mode):
    service = {"vip": ends[1][0], "port": 80, "backends": "10.1.0.1", "mode": mode}
    sizes = {"firewall.connections": 8, "lb.connections": 8, "maglev_size": 7}
    chain = Harness("firewall,lb", target, services=service, midstream=False, **sizes)
    assert talk(chain, ends, ">S >A >PA") == [None] * 3
    chain.wait(3600)
    assert talk(chain, ends, ">PA >FA >A") == [None] * 3
    chain.wait(121)
    assert talk(chain, ends, ">A") == ["invalid"]
    assert talk(chain, (ends[0], (ends[1][0], 81)), ">S >A") == [None, "invalid"]


def test_so_does_one_to_a_destination_that_is_listed_as_one_way(ends):
    assert talk(Harness(Firewall, one_way=ends[1][0]), ends, ">S >A >PA") == [None] * 3
