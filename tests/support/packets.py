"""Building packets, and judging them by scapy's own checksum code."""

from scapy.layers.inet import ICMP, IP, TCP, UDP, fragment
from scapy.layers.inet6 import ICMPv6PacketTooBig, IPv6, IPv6ExtHdrFragment, fragment6
from scapy.layers.l2 import Ether
from scapy.layers.sctp import SCTP, SCTPChunkData


def ether(**fields):
    """With both addresses given, so that scapy never tries to resolve one."""
    return Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02", **fields)


def ip(src, dst, **fields):
    return (IPv6 if ":" in src else IP)(src=src, dst=dst, **fields)


def udp(src, dst, payload=b"data", **fields):
    return ether() / ip(src[0], dst[0]) / UDP(sport=src[1], dport=dst[1], **fields) / payload


def tcp(src, dst, flags="A", payload=b"", **fields):
    segment = TCP(sport=src[1], dport=dst[1], flags=flags, **fields)
    return ether() / ip(src[0], dst[0]) / segment / payload


def sctp(src, dst):
    chunk = SCTPChunkData(data=b"data")
    return ether() / ip(src[0], dst[0]) / SCTP(sport=src[1], dport=dst[1], tag=7) / chunk


def fragments(packet):
    """Three or more, if the payload has 200 bytes."""
    whole = Ether(bytes(packet))
    if IP in whole:
        return fragment(whole, 96)
    header = ip(whole[IPv6].src, whole[IPv6].dst) / IPv6ExtHdrFragment(id=9)
    return [ether() / part for part in fragment6(header / whole[IPv6].payload, 144)]


def too_big(src, dst, about, mtu=1300):
    error = ICMPv6PacketTooBig(mtu=mtu) if ":" in src else ICMP(type=3, code=4, nexthopmtu=mtu)
    return ether() / ip(src, dst) / error / bytes(about)[14:]


def echo(src, dst, identifier, *, reply=False):
    return ether() / ip(src, dst) / ICMP(type=0 if reply else 8, id=identifier, seq=1) / b"ping"


def icmp_error(src, dst, about, *, quoted=None, kind=3):
    return ether() / ip(src, dst) / ICMP(type=kind, code=3) / bytes(about)[14:][:quoted]


def assert_becomes(nf, packet, expected, **options):
    result = nf.send(packet, **options)
    assert result.forwarded, result.reason
    assert result.data == bytes(expected)


def source(result):
    assert result.forwarded, result.reason
    return result.packet[1].src, result.packet[2].sport


def destination(result):
    assert result.forwarded, result.reason
    return result.packet[1].dst, result.packet[2].dport
