"""The same connections through Linux and through Lateen. The docs list each difference here."""

from itertools import product

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import ICMPv6EchoReply, ICMPv6EchoRequest
from scapy.layers.l2 import GRE

from dataplane.testing import Harness
from nf.firewall import Firewall
from nf.nat import Nat
from tests.support.kernel_router import through_kernel
from tests.support.packets import echo, ether, fragments, icmp_error, ip, tcp, too_big, udp

PUBLIC = "203.0.113.1"
V4, V6 = ("10.0.0.2", "192.0.2.1"), ("fd00::2", "2001:db8::1")
TRACKING = "ct state established,related accept\nct state invalid drop"
FILTER = f"""table inet lateen {{
chain forward {{
type filter hook forward priority filter; policy drop
{TRACKING}
tcp dport 23 drop
ip saddr 10.0.0.0/8 accept
ip6 saddr fd00::/8 accept
ip daddr 10.0.0.80 tcp dport {{ 443, 8000-8010 }} accept
}}
}}
"""
RULES = [
    {"action": "deny", "protocol": "tcp", "dst_port": 23},
    {"action": "allow", "src": ["10.0.0.0/8", "fd00::/8"]},
    {"action": "allow", "dst": "10.0.0.80", "protocol": "tcp", "dst_port": [443, "8000-8010"]},
]
SNAT = f"""table ip lateen {{
chain leaving {{
type nat hook postrouting priority srcnat
oifname "outside" snat to {PUBLIC}
}}
chain arriving {{
type nat hook prerouting priority dstnat
ip daddr {PUBLIC} tcp dport 8080 dnat to 10.0.0.80:80
}}
}}
"""


def both(ruleset, nf, frames):
    """What each forwarded, as IP datagrams. The router's change of TTL is undone."""
    datagrams = [bytes(frame)[14:] for frame in frames]
    ours = [nf.send(bytes(frame)).data for frame in frames]
    theirs = [sent and with_ttl_64(sent) for sent in through_kernel(ruleset, datagrams)]
    return [data and data[14:] for data in ours], theirs


def with_ttl_64(datagram):
    if datagram[0] >> 4 == 6:
        return datagram[:7] + b"\x40" + datagram[8:]
    header = IP(datagram[:20])
    header.ttl, header.chksum = 64, None
    return bytes(header) + datagram[20:]


def segments(opener, other, steps, *, opener_seen_as=None):
    """`>S` is a SYN from the opener, and `<SA` a SYN-ACK to it. Numbers stay within the windows."""
    for step in steps.split():
        is_reply, flags = step[0] == "<", step[1:]
        own, far = (5000, 1000) if is_reply else (1000, 5000)
        ends = (other, opener_seen_as or opener) if is_reply else (opener, other)
        yield tcp(*ends, flags, seq=own + ("S" not in flags), ack=(far + 1) * ("A" in flags))


def ping(src, dst, *, reply=False):
    if ":" not in src:
        return echo(src, dst, 7, reply=reply)
    return ether() / ip(src, dst) / (ICMPv6EchoReply if reply else ICMPv6EchoRequest)(id=7, seq=1)


def first_differences(conversations, version):
    """The beginnings of TCP conversations after which the verdicts differ, with the kernel's."""
    inside, outside = version
    packets = [
        list(segments((inside, 1024 + number), (outside, 80), steps))
        for number, steps in enumerate(conversations)
    ]
    firewall = Harness(Firewall, "soft", rules=RULES, connections=4096)
    verdicts = zip(*both(FILTER, firewall, [p for part in packets for p in part]), strict=True)
    found = {}
    for steps in map(str.split, conversations):
        pairs = [next(verdicts) for _ in steps]
        for count, (ours, theirs) in enumerate(pairs, 1):
            if ours != theirs:
                found[" ".join(steps[:count])] = "drops" if theirs is None else "forwards"
                break
    return found


@pytest.mark.parametrize("version", [V4, V6])
def test_the_firewall_judges_every_short_tcp_conversation_as_the_kernel_does(version):
    steps = [way + flags for way in "><" for flags in ("S", "SA", "A", "FA", "R")]
    beginnings = ("", ">S", ">S <SA >A", ">S <SA >A >FA", ">S <SA >A >FA <FA >A")
    conversations = [" ".join(parts) for parts in product(beginnings, steps, steps)]
    conversations += [
        f"{start} >{odd}" for start in beginnings for odd in ("", "F", "FPU", "SF", "SR")
    ]
    differences = first_differences([*conversations, ">A >R <A"], version)
    assert differences == {">S <SA >SA": "forwards", ">A >R <A": "drops"}


@pytest.mark.parametrize("version", [V4, V6])
def test_the_firewall_judges_other_traffic_as_the_kernel_does(version):
    inside, outside = version
    host, server = (inside, 5000), (outside, 53)
    frames = [
        udp(server, host),
        too_big(outside, inside, udp(host, server)),
        udp(host, server),
        udp(server, host),
        udp((outside, 54), host),
        too_big(outside, inside, udp(host, server)),
        too_big(inside, outside, udp(server, host)),
        too_big(inside, outside, udp(host, server)),
        ping(outside, inside, reply=True),
        ping(inside, outside, reply=True),
        ping(inside, outside),
        ping(outside, inside, reply=True),
        ping(outside, inside),
        tcp(host, (outside, 23), "S"),
        udp(host, (outside, 23)),
        *(tcp((V4[1], 999), ("10.0.0.80", p), "S") for p in (443, 444, 7999, 8000, 8010, 8011)),
        *(ether() / ip(*ends) / GRE() for ends in (version[::-1], version, version[::-1])),
    ]
    ours, theirs = both(FILTER, Harness(Firewall, "soft", rules=RULES, connections=4096), frames)
    assert ours == theirs
    assert 8 < ours.count(None) < len(frames) - 8


def test_fragments_in_order_pass_as_in_the_kernel_which_alone_can_put_others_in_order():
    parts = fragments(udp((V4[0], 5000), (V4[1], 53), bytes(200)))
    for order, passed in ((parts, [True] * 3), (parts[::-1], [False, False, True])):
        ours, theirs = both(FILTER, Harness(Firewall, rules=RULES), order)
        assert [datagram is not None for datagram in ours] == passed
        # It holds them all, and sends them on together.
        assert [datagram is not None for datagram in theirs] == [False, False, True]


def nat(**settings):
    forwards = {"port": 8080, "to": "10.0.0.80", "to_port": 80}
    return Harness(Nat, public=PUBLIC, forwards=forwards, **settings)


def test_the_nat_translates_as_the_kernel_does():
    (inside, outside), router = V4, "192.0.2.254"
    host, mapped, server = (inside, 5000), (PUBLIC, 5000), (outside, 80)
    closing = ">S <SA >A <A >FA <FA >A"
    frames = [
        udp(server, mapped),
        udp(host, server),
        udp(host, server, chksum=0),
        udp(server, mapped),
        udp((outside, 81), mapped),
        udp(server, (PUBLIC, 5001)),
        icmp_error(router, PUBLIC, udp(mapped, server)),
        icmp_error(router, PUBLIC, udp((PUBLIC, 5001), server)),
        icmp_error(inside, outside, udp(server, host)),
        echo(inside, outside, 7),
        echo(outside, PUBLIC, 7, reply=True),
        echo(outside, PUBLIC, 8, reply=True),
        *segments(host, server, closing, opener_seen_as=mapped),
        *segments((inside, 5002), server, ">A <A", opener_seen_as=(PUBLIC, 5002)),
        tcp(server, (PUBLIC, 5003), "S"),
        tcp(server, (PUBLIC, 8080), "S", seq=1),
        tcp(("10.0.0.80", 80), server, "SA", seq=9, ack=2),
    ]
    ours, theirs = both(SNAT, nat(filtering="address-and-port-dependent"), frames)
    assert ours == theirs
    assert ours.count(None) == 6


def test_where_the_nat_differs_from_the_kernel():
    (inside, outside), mapped = V4, (PUBLIC, 5000)
    frames = [
        udp((inside, 5000), (outside, 80)),
        udp((outside, 81), mapped),
        udp(("10.0.0.3", 5000), (outside, 82)),
        tcp((inside, 6000), (outside, 80), "R"),
        udp(("10.0.0.4", 7000), mapped),
    ]
    ours, theirs = ([sent and IP(sent) for sent in side] for side in both(SNAT, nat(), frames))
    # By default anyone may send to a mapping.
    assert (ours[1].dst, theirs[1]) == (inside, None)
    # The kernel gives one public port to two hosts, if they talk to different endpoints.
    assert ours[2][UDP].sport != 5000 == theirs[2][UDP].sport
    # It lets a packet that it finds invalid leave with its inside address.
    assert (ours[3].src, theirs[3].src) == (PUBLIC, inside)
    # It has no hairpin without further rules.
    assert (ours[4].dst, theirs[4]) == (inside, None)
