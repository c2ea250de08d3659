"""Full NAT to a pool. Expected packets are built afresh by scapy, checksums included."""

import pytest

from dataplane.testing import Harness
from nf.natlb import NatLb
from tests.support.harnesses import rested
from tests.support.packets import (
    assert_becomes,
    destination,
    fragments,
    sctp,
    source,
    tcp,
    too_big,
    udp,
)

V4 = ("198.51.100.7", 5000), ("203.0.113.80", 80), ("10.1.0.1", 8080)
V6 = ("2001:db8:c::7", 5000), ("2001:db8::80", 80), ("fd00::1", 8080)
SOURCES = ["10.1.255.1", "10.1.255.2"]


@pytest.fixture
def natlb(target):
    """IPv4 has two sources, and IPv6 falls back on its VIP. Each has two ports to give."""
    services = [
        {"vip": vip, "port": port, "protocol": protocol, "backends": f"[{backend}]:8080"}
        for _, (vip, _), (backend, _) in (V4, V6)
        for port in (80, 4999)
        for protocol in ("tcp", "udp", "sctp")
    ]
    settings = {"source": SOURCES, "ports": "5000-5001", "connections": 5, "maglev_size": 7}
    return rested(NatLb, target, services=services, **settings)


@pytest.fixture(params=[V4, V6], ids=["IPv4", "IPv6"])
def ends(request):
    return request.param


@pytest.mark.parametrize("build", [tcp, udp, sctp])
def test_both_addresses_and_ports_are_rewritten_in_both_directions(natlb, ends, build):
    client, vip, backend = ends
    seen_as = source(natlb.send(build(client, vip)))
    assert seen_as in [(host, 5000) for host in (SOURCES if ends is V4 else vip[:1])]
    assert_becomes(natlb, build(client, vip), build(seen_as, backend))
    assert_becomes(natlb, build(backend, seen_as), build(vip, client))


def test_a_udp_checksum_of_zero_stays_zero(natlb):
    client, vip, _ = V4
    assert natlb.send(udp(client, vip, chksum=0)).packet[2].chksum == 0


def test_two_services_with_one_backend_get_different_ports(natlb, ends):
    client, vip, backend = ends
    other = (vip[0], 4999)
    first, second = (source(natlb.send(tcp(client, service))) for service in (vip, other))
    assert_becomes(natlb, tcp(backend, first), tcp(vip, client))
    assert_becomes(natlb, tcp(backend, second), tcp(other, client))


def test_every_source_is_used_up_before_a_drop_and_ports_come_back(natlb):
    (host, _), vip, _ = V4
    results = [natlb.send(udp((host, port), vip)) for port in range(1, 6)]
    assert {source(r) for r in results[:4]} == {(s, p) for s in SOURCES for p in (5000, 5001)}
    assert results[4].reason == "ports exhausted"
    natlb.wait(301)
    assert all(natlb.send(udp((host, port), vip)).forwarded for port in range(6, 10))


def test_a_full_table_loses_no_port(natlb):
    (host, _), vip, _ = V4
    for port, build in enumerate([udp] * 4 + [tcp], 1):
        natlb.send(build((host, port), vip))
    assert {natlb.send(tcp((host, port), vip)).reason for port in range(10, 20)} == {"table full"}
    natlb.wait(301)
    assert all(natlb.send(tcp((host, port), vip)).forwarded for port in range(20, 23))


def test_a_reply_without_a_connection_is_dropped_and_other_traffic_passes(natlb):
    client, vip, backend = V4
    assert natlb.send(tcp(backend, (SOURCES[0], 5000))).reason == "no connection"
    for packet in (tcp(client, (SOURCES[0], 22)), tcp(client, (vip[0], 22)), tcp(backend, client)):
        assert_becomes(natlb, packet, packet)


def test_fragments_are_followed_both_ways(natlb, ends):
    (client, vip, backend), data = ends, bytes(range(200))
    seen_as = source(natlb.send(udp(client, vip)))
    for sent, expected in (
        ((client, vip), (seen_as, backend)),
        ((backend, seen_as), (vip, client)),
    ):
        for parts in zip(fragments(udp(*sent, data)), fragments(udp(*expected, data)), strict=True):
            assert_becomes(natlb, *parts)


def test_icmp_errors_are_translated_both_ways_and_keep_nothing_alive(natlb, ends):
    client, vip, backend = ends
    router = "192.0.2.254" if ends is V4 else "2001:db8:f::1"
    seen_as = source(natlb.send(udp(client, vip)))
    from_outside = too_big(router, vip[0], udp(vip, client))
    natlb.wait(299)
    assert_becomes(natlb, from_outside, too_big(seen_as[0], backend[0], udp(backend, seen_as)))
    from_inside = too_big(router, seen_as[0], udp(seen_as, backend))
    assert_becomes(natlb, from_inside, too_big(vip[0], client[0], udp(client, vip)))
    natlb.wait(2)
    assert natlb.send(from_outside).reason == "ICMP error without a connection"


def test_an_icmp_error_does_not_move_a_tcp_connections_phase(natlb):
    client, vip, backend = V4
    seen_as = source(natlb.send(tcp(client, vip, "S")))
    natlb.send(too_big(backend[0], seen_as[0], tcp(seen_as, backend, "S")))
    natlb.wait(241)
    assert natlb.send(tcp(backend, seen_as, "SA")).reason == "no connection"


def test_a_vip_that_is_the_source_does_not_give_out_its_services_ports():
    client, vip, _ = V4
    services = {"vip": vip[0], "port": 5000, "backends": "10.1.0.1"}
    natlb = Harness(NatLb, services=services, ports="5000-5001")
    result = natlb.send(tcp(client, (vip[0], 5000)))
    assert (source(result), destination(result)) == ((vip[0], 5001), ("10.1.0.1", 5000))


def test_every_one_of_the_most_sources_is_used():
    (host, _), vip, _ = V4
    sources = [f"10.1.255.{n}" for n in range(256)]
    services = {"vip": vip[0], "port": 80, "backends": "10.1.0.1"}
    natlb = Harness(NatLb, services=services, source=sources, ports="5000", maglev_size=7)
    assert {source(natlb.send(tcp((host, 1 + n), vip)))[0] for n in range(256)} == set(sources)
