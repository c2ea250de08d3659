"""Each capture's busiest server becomes a VIP, and tshark judges what comes out."""

from collections import Counter

import pytest

from dataplane.loading.configured import ConfiguredNf
from testbed.two_way import TwoWay
from tests.support.captures import play
from tests.support.outside import capture, tshark

BACKENDS = {"ip": ["100.64.0.1", "100.64.0.2"], "ipv6": ["64:ff9b:1::1", "64:ff9b:1::2"]}


@pytest.mark.parametrize(
    ("name", "settings"), [("lb", {}), ("natlb", {}), ("lb", {"mode": "gue", "mtu": 9000})]
)
@pytest.mark.parametrize(
    ("file", "network", "transport"),
    [
        ("netflix.pcap", "ip", "tcp"),
        ("DnsPackets.pcap", "ip", "udp"),
        ("sctp.cap", "ip", "sctp"),
        ("four_ipv6_http_streams.pcap", "ipv6", "tcp"),
    ],
)
def test_requests_reach_a_backend_intact(tmp_path, file, network, transport, name, settings):
    path, output = capture(file), tmp_path / "out.pcapng"
    fields = (f"{network}.dst", f"{transport}.dstport", f"{transport}.checksum.status")
    fields += (f"{transport}.srcport", "frame.md5_hash")
    options = ("-dudp.port==6080,ip",)
    before = tshark(path, *fields, options=options)
    servers = Counter(
        row[:2] for row in before if row[1].isdecimal() and int(row[1]) <= int(row[3])
    )
    vip, port = server = max(servers, key=servers.get)
    service = {"vip": vip, "port": port, "protocol": transport, "backends": BACKENDS[network]}
    nf = ConfiguredNf(name, {"services": service} | settings).build()
    assert play([path], output, TwoWay(nf), "python").drops == {}
    for old, new in zip(before, tshark(output, *fields, options=options), strict=True):
        if old[:2] != server:
            assert new == old
            continue
        hosts, ports, checks = (field.split(",") for field in new[:3])
        assert hosts[0] in BACKENDS[network]
        assert (hosts[1:], ports[-1], checks[-1]) == ([vip] * bool(settings), port, old[2])
