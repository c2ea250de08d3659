"""Writes gtpu.pcap: two seconds of 20 subscribers, of whom the first sends half."""

from scapy.contrib.gtp import GTP_U_Header, GTPPDUSessionContainer
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether
from scapy.utils import wrpcap

OUTER = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02") / IP(
    src="192.0.2.1", dst="192.0.2.2"
)

packets = []
for number in range(1000):
    teid = 1 if number % 2 else 2 + number // 2 % 19
    tunnel = GTP_U_Header(teid=teid, gtp_type=255)
    if teid % 2:
        # As in 5G, with an extension header.
        tunnel /= GTPPDUSessionContainer(type=1, QFI=9)
    user = (
        IP(src=f"10.45.0.{teid}", dst="198.51.100.7")
        if teid % 3
        else IPv6(src=f"fd00::{teid}", dst="2001:db8::7")
    )
    packets.append(
        OUTER
        / UDP(sport=2152, dport=2152)
        / tunnel
        / user
        / UDP(sport=5000, dport=443)
        / bytes(400)
    )
    packets[-1].time = number / 500
wrpcap("gtpu.pcap", packets)
