"""Seeded random traffic: flows that repeat, in every kind of frame, and some damage."""

import functools
import random

from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_LSRR, IPOption_NOP
from scapy.layers.inet6 import (
    ICMPv6EchoRequest,
    ICMPv6PacketTooBig,
    IPv6,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    IPv6ExtHdrRouting,
)
from scapy.layers.l2 import Dot1AD, Dot1Q
from scapy.layers.sctp import SCTP

from dataplane import MILLISECOND, SECOND, Link
from dataplane.ports.batch import Frame
from tests.support.packets import ether

V4 = [
    "10.0.0.1",
    "10.0.0.2",
    "192.168.1.9",
    "203.0.113.1",
    "203.0.113.2",
    "198.51.100.7",
    "8.8.8.8",
]
V6 = ["2001:db8::1", "2001:db8::2", "2001:db8:1::80", "fd00::ffff:ffff:ffff:ffff"]
PORTS = [53, 80, 1024, 1025, 2152, 65535]


@functools.cache
def frames(seed, count):
    return tuple(_frames(seed, count))


def _frames(seed, count):
    rng, time = random.Random(seed), 1_700_000_000 * SECOND
    built = []
    for _ in range(count):
        time += rng.choice([0, 1000, 1000, MILLISECOND, 20 * MILLISECOND, -MILLISECOND])
        time += rng.choice([SECOND, 100 * SECOND]) * (rng.random() < 0.01)
        if built and rng.random() < 0.6:
            link, data = rng.choice(built[-40:])
        else:
            link, data = _on_link(rng, _datagram(rng))
            built.append((link, data))
        yield (
            _damaged(rng, Frame(data, time, link))
            if rng.random() < 0.15
            else Frame(data, time, link)
        )


def _datagram(rng, quoting=True):
    payload = rng.randbytes(rng.choice([0, 1, 12, 12, 33, 90]))
    ports = {"sport": rng.choice(PORTS), "dport": rng.choice(PORTS)}
    flags = rng.choice(["S", "SA", "A", "A", "A", "FA", "R"])
    transports = [TCP(**ports, flags=flags), UDP(**ports)] * 4 + [
        UDP(**ports, chksum=0),
        SCTP(**ports),
    ]
    if rng.random() < 0.75:
        header = IP(
            src=rng.choice(V4), dst=rng.choice(V4), id=rng.randrange(3), ttl=rng.randrange(256)
        )
        odd = [{"flags": "MF"}, {"frag": 2}, {"len": 0}, {"options": [IPOption_NOP()] * 4}]
        odd.append({"options": [IPOption_LSRR(routers=["192.0.2.1"])]})
        for name, value in (rng.choice(odd) if rng.random() < 0.25 else {}).items():
            setattr(header, name, value)
        transports += [ICMP(type=rng.choice([0, 8]), id=rng.choice(PORTS))]
        error = ICMP(type=rng.choice([3, 11]))
    else:
        header = IPv6(src=rng.choice(V6), dst=rng.choice(V6))
        fragment = IPv6ExtHdrFragment(offset=rng.choice([0, 2]), m=1, id=7)
        routing = IPv6ExtHdrRouting(addresses=V6[:1], segleft=rng.randrange(2))
        extensions = [IPv6ExtHdrHopByHop(), IPv6ExtHdrDestOpt(), fragment, routing]
        for extension in rng.sample(extensions, rng.choice([0, 0, 0, 1, 2])):
            header /= extension
        transports += [ICMPv6EchoRequest(id=rng.choice(PORTS))]
        error = ICMPv6PacketTooBig()
    if quoting and rng.random() < 0.12:
        return (
            header / error / bytes(_datagram(rng, quoting=False))[: rng.choice([24, 28, 48, 200])]
        )
    if quoting and rng.random() < 0.08:
        tunnel = UDP(sport=1024, dport=2152) / rng.randbytes(8)
        return header / tunnel / bytes(_datagram(rng, quoting=False))
    return header / rng.choice(transports) / payload


def _on_link(rng, datagram):
    ethertype = b"\x08\x00" if datagram.version == 4 else b"\x86\xdd"
    if rng.random() < 0.85:
        tags = rng.choice([[]] * 6 + [[Dot1Q(vlan=5)], [Dot1AD(vlan=7), Dot1Q(vlan=5)]])
        frame = ether()
        for layer in (*tags, datagram):
            frame /= layer
        return Link.ETHERNET, bytes(frame).ljust(60, b"\xee")
    link, header = rng.choice(
        [
            (Link.RAW, b""),
            (Link.NULL, bytes([2 if datagram.version == 4 else 30, 0, 0, 0])),
            (Link.LINUX_SLL, bytes(14) + ethertype),
            (Link.LINUX_SLL2, ethertype + bytes(18)),
            (253, b""),
        ]
    )
    return link, header + bytes(datagram)


def _damaged(rng, frame):
    data = bytearray(frame.data)
    if rng.random() < 0.5:
        return frame._replace(
            data=frame.data[: rng.randrange(len(data))], wire=rng.choice([len(data), 0])
        )
    for _ in range(rng.randint(1, 3)):
        data[rng.randrange(min(len(data), 64))] = rng.choice([0, 1, 0x45, 0xFF, rng.randrange(256)])
    return frame._replace(data=bytes(data))
