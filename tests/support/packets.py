"""Building packets, and judging them by scapy's own checksum code."""

from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether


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


def echo(src, dst, identifier, *, reply=False):
    return ether() / ip(src, dst) / ICMP(type=0 if reply else 8, id=identifier, seq=1) / b"ping"


def icmp_error(src, dst, about, *, quoted=None, kind=3):
    return ether() / ip(src, dst) / ICMP(type=kind, code=3) / bytes(about)[14:][:quoted]


def source(result):
    assert result.forwarded, result.reason
    return result.packet[1].src, result.packet[2].sport


def destination(result):
    assert result.forwarded, result.reason
    return result.packet[1].dst, result.packet[2].dport
