"""The load balancer's promises. Expected packets are built afresh by scapy, checksums included."""

from ipaddress import ip_address, ip_network

import numpy as np
import pytest
from scapy.layers.inet import ICMP, IP, UDP
from scapy.layers.inet6 import ICMPv6PacketTooBig, IPv6
from scapy.layers.l2 import Ether

from dataplane import LateenError, TcpFlag, targets
from dataplane.testing import Harness
from nf.lb import Lb
from testbed import frames
from testbed.traffic import Traffic
from tests.support.harnesses import rested
from tests.support.packets import (
    assert_becomes,
    destination,
    echo,
    ether,
    fragments,
    ip,
    sctp,
    source,
    tcp,
    too_big,
    udp,
)
from tests.support.thorough import thorough

VERSIONS = {
    4: {"client": "198.51.100.7", "vip": "203.0.113.80", "router": "192.0.2.254"},
    6: {"client": "2001:db8:c::7", "vip": "2001:db8::80", "router": "2001:db8:f::1"},
}
BACKENDS = {4: ["10.1.0.1", "10.1.0.2"], 6: ["fd00::1", "fd00::2"]}
SOURCES = {4: "192.0.2.1", 6: "2001:db8::1"}
# Each port of a VIP is a service of another kind: its mode, and its backends' IP version.
DNAT, TUNNELS = 80, {1: ("ipip", 4), 2: ("ipip", 6), 3: ("gue", 4), 4: ("gue", 6)}


@pytest.fixture
def lb(target):
    services = []
    for version, hosts in VERSIONS.items():
        for port, (mode, inside) in {DNAT: ("dnat", version), **TUNNELS}.items():
            backends = [
                {"address": b, "port": 8080 if port == DNAT else None} for b in BACKENDS[inside]
            ]
            service = {"vip": hosts["vip"], "port": port, "mode": mode, "backends": backends}
            services += [service | {"protocol": name} for name in ("tcp", "udp", "sctp")]
    settings = {"source": [*SOURCES.values()], "connections": 4, "maglev_size": 101}
    harness = rested(Lb, target, services=services, **settings)
    for backend in BACKENDS[4]:
        harness.nf.set_status(backend, "active")
    return harness


@pytest.fixture(params=[4, 6])
def hosts(request):
    return VERSIONS[request.param]


def ends(hosts, port=DNAT):
    return (hosts["client"], 5000), (hosts["vip"], port)


def unwrapped(result, port):
    """The backend and the datagram that a tunnel's packet holds."""
    mode, version = TUNNELS[port]
    outer = result.packet[1]
    load = result.data[14 + (20 if version == 4 else 40) + 8 * (mode == "gue") :]
    fields = {"flags": "DF", "id": 0} if version == 4 else {}
    expected = ether() / ip(SOURCES[version], outer.dst, **fields)
    if mode == "gue":
        assert outer.sport >= 49152
        expected /= UDP(sport=outer.sport, dport=6080, chksum=0 if version == 4 else None) / load
    else:
        expected /= (IP if load[0] >> 4 == 4 else IPv6)(load)
    assert result.data == bytes(expected)
    assert outer.dst in BACKENDS[version]
    return outer.dst, load


@pytest.mark.parametrize("build", [tcp, udp, sctp])
def test_dnat_rewrites_a_request_and_its_reply(lb, hosts, build):
    client, vip = ends(hosts)
    backend = destination(lb.send(build(client, vip)))
    assert backend[1] == 8080
    assert_becomes(lb, build(client, vip), build(client, backend))
    assert_becomes(lb, build(backend, client), build(vip, client))


@pytest.mark.parametrize("port", TUNNELS)
@pytest.mark.parametrize("build", [tcp, udp, sctp])
def test_a_tunnel_carries_the_datagram_unchanged(lb, hosts, port, build):
    packet = build(*ends(hosts, port))
    assert unwrapped(lb.send(packet), port)[1] == bytes(packet)[14:]


def test_other_traffic_passes_unchanged(lb):
    client, (vip, _) = ends(VERSIONS[4])
    for packet in (
        tcp(client, (vip, 81)),
        tcp(client, ("203.0.113.81", 80)),
        tcp(("10.1.0.1", 22), client),
        echo(vip, vip, 80, reply=True),
        *fragments(udp(client, (vip, 81), bytes(200))),
    ):
        assert_becomes(lb, packet, packet)


def test_dnat_follows_fragments_both_ways(lb, hosts):
    (client, vip), data = ends(hosts), bytes(range(200))
    backend = destination(lb.send(udp(client, vip)))
    for sent, expected in (((client, vip), (client, backend)), ((backend, client), (vip, client))):
        for parts in zip(fragments(udp(*sent, data)), fragments(udp(*expected, data)), strict=True):
            assert_becomes(lb, *parts)


@pytest.mark.parametrize("port", TUNNELS)
def test_fragments_take_their_flows_tunnel(lb, hosts, port):
    for client_port in range(5000, 5008):
        packet = udp((hosts["client"], client_port), (hosts["vip"], port), bytes(200))
        assert len({unwrapped(lb.send(p), port)[0] for p in (packet, *fragments(packet))}) == 1


def test_a_fragment_before_its_first_is_dropped_by_name(lb, hosts):
    later = fragments(udp(*ends(hosts), bytes(200)))[1]
    assert lb.send(later).reason == "fragment cannot be followed"


def test_too_big_errors_are_translated_for_the_backend_and_for_the_client(lb, hosts):
    (client, vip), router = ends(hosts), hosts["router"]
    backend = destination(lb.send(tcp(client, vip)))
    assert_becomes(
        lb,
        too_big(router, vip[0], tcp(vip, client)),
        too_big(router, backend[0], tcp(backend, client)),
    )
    assert_becomes(
        lb,
        too_big(router, client[0], tcp(client, backend)),
        too_big(vip[0], client[0], tcp(client, vip)),
    )


@pytest.mark.parametrize("port", [DNAT, *TUNNELS])
def test_a_too_big_error_finds_the_backend_on_a_node_that_never_saw_the_flow(lb, hosts, port):
    for client_port in range(5000, 5004):
        client, vip = (hosts["client"], client_port), (hosts["vip"], port)
        error = lb.send(too_big(hosts["router"], vip[0], tcp(vip, client)))
        assert error.packet[1].dst == lb.send(tcp(client, vip)).packet[1].dst != vip[0]


@pytest.mark.parametrize(("port", "room"), [(1, 1480), (2, 1460), (3, 1472), (4, 1452)])
def test_a_packet_over_the_mtu_is_answered(lb, hosts, port, room):
    client, vip = ends(hosts, port)
    is_v6 = ":" in client[0]
    fitting = udp(client, vip, bytes(room - (48 if is_v6 else 28)))
    assert len(lb.send(fitting).data) == 14 + 1500
    large = udp(client, vip, b"x" * (room + 1 - (48 if is_v6 else 28)))
    answer = Ether(src=large.dst, dst=large.src)
    if is_v6:
        answer /= ip(vip[0], client[0]) / ICMPv6PacketTooBig(mtu=room) / bytes(large)[14:][:1232]
    else:
        header = ip(vip[0], client[0], flags="DF", id=0)
        answer /= header / ICMP(type=3, code=4, nexthopmtu=room) / bytes(large)[14:][:548]
    assert_becomes(lb, large, answer)
    assert (
        lb.send(too_big(hosts["router"], vip[0], udp(vip, client, bytes(1440)))).reason == "too big"
    )


def test_a_full_table_stops_dnat_but_not_tunnels(lb, hosts):
    reasons = [lb.send(udp((hosts["client"], n), (hosts["vip"], DNAT))).reason for n in range(1, 6)]
    assert reasons == [None] * 4 + ["table full"]
    assert unwrapped(lb.send(udp(*ends(hosts, 1))), 1)


def test_a_direct_connection_is_established_by_the_clients_segments_alone(lb):
    for flags in ("S", "A"):
        lb.send(tcp(*ends(VERSIONS[4], 1), flags))
    for seconds, left in ((7000, 1), (500, 0)):
        lb.wait(seconds)
        lb.send(bytes(60))
        assert len(lb.nf.ipv4.connections) == left


def test_a_draining_backend_keeps_its_connections_until_they_close(lb):
    client, vip = ends(VERSIONS[4])
    first = destination(lb.send(tcp(client, vip, "S")))
    lb.nf.set_status(first[0], "draining")
    for flags in ("S", "A", "R"):
        assert destination(lb.send(tcp(client, vip, flags))) == first
    second = destination(lb.send(tcp(client, vip, "S")))
    assert second != first
    lb.nf.set_status(second[0], "down")
    assert lb.send(tcp(client, vip)).reason == "no backend"
    with pytest.raises(LateenError, match="no service has"):
        lb.nf.set_status("10.9.9.9", "down")


TEN = [f"10.1.0.{n}" for n in range(1, 11)]


def start(backends, seed=0):
    service = {"vip": "203.0.113.80", "port": 80, "backends": backends}
    return targets.start(Lb(Lb.Config(services=service, connections=250_000)), seed=seed)


def chosen(engine, first=0, count=100_000):
    """The last byte of each flow's backend."""
    traffic = Traffic(packets=0, flows=200_000, dst="203.0.113.80/32", protocol="tcp")
    flows, sizes = traffic.numbered_flows(first + np.arange(count)), np.full(count, 64)
    batch = frames.build(flows, sizes, 0 * sizes, TcpFlag.ACK)
    engine.process(batch)
    assert not engine.drops()
    return frames.flows_of(frames.frame_array(batch)).dst & 0xFF


def test_ten_backends_get_shares_within_five_percent_of_even():
    assert np.abs(np.bincount(chosen(start(TEN)))[1:] / 10_000 - 1).max() < 0.05


def test_shares_follow_the_weights():
    weights = [1, 1, 2, 2, 3, 3, 4, 4, 5, 0]
    backends = [{"address": b, "weight": w} for b, w in zip(TEN, weights, strict=True)]
    shares = np.bincount(chosen(start(backends)), minlength=11)[1:]
    assert list(shares) == pytest.approx([4000 * weight for weight in weights], rel=0.05)


def test_the_choice_depends_on_neither_the_seed_nor_the_order_of_the_list():
    assert np.array_equal(chosen(start(TEN)), chosen(start(TEN[::-1], seed=99)))


def test_the_choice_stays_the_same_between_releases():
    assert chosen(start(TEN), count=12).tolist() == [5, 9, 4, 7, 7, 9, 8, 9, 2, 6, 5, 6]


def test_removing_a_backend_moves_few_new_flows_of_the_others():
    before, after = chosen(start(TEN)), chosen(start(TEN[:3] + TEN[4:]))
    assert 4 not in after
    assert (before != after)[before != 4].mean() < 0.02


def test_removing_a_backend_moves_no_established_flow_of_the_others():
    engine = start(TEN)
    before = chosen(engine)
    engine.nf.set_status("10.1.0.4", "down")
    after = chosen(engine)
    assert np.array_equal(before != after, before == 4)
    assert np.array_equal(chosen(engine, 100_000), chosen(start(TEN[:3] + TEN[4:]), 100_000))


HISTORIES = [">S", ">S <SA >A >R <PA", ">S <SA >A >FA", ">S <SA >A"]


@pytest.mark.parametrize("history", HISTORIES)
@pytest.mark.parametrize("nf", ["lb", "natlb"])
@pytest.mark.parametrize("version", [4, 6])
def test_a_new_syn_from_a_reused_port_leaves_a_draining_backend(nf, version, history):
    client, vip = ends(VERSIONS[version])
    service = {"vip": vip[0], "port": 80, "backends": BACKENDS[version]}
    balancer, sent = Harness(nf, services=service, maglev_size=7), None
    for side, *flags in history.split():
        if side == "<":
            assert balancer.send(tcp(destination(sent), source(sent), "".join(flags))).forwarded
        else:
            sent = balancer.send(tcp(client, vip, "".join(flags)))
    balancer.nf.set_status(destination(sent)[0], "draining")
    assert destination(balancer.send(tcp(client, vip, "S", seq=1 << 20))) != destination(sent)


def test_a_syn_that_finds_no_backend_ends_no_connection(lb):
    client, vip = ends(VERSIONS[4])
    backend = destination(lb.send(tcp(client, vip)))
    for each in BACKENDS[4]:
        lb.nf.set_status(each, "draining")
    assert [lb.send(tcp(client, vip, flags)).reason for flags in "RS"] == [None, "no backend"]
    assert destination(lb.send(tcp(client, vip))) == backend


@pytest.mark.parametrize("version", [4, 6])
def test_a_backend_that_calls_its_own_vip_is_answered_through_it(target, version):
    vip, backend = (VERSIONS[version]["vip"], 80), BACKENDS[version][0]
    service = {"vip": vip[0], "port": 80, "backends": backend}
    lb = Harness(Lb, target, services=service, connections=4, maglev_size=7)
    caller, seen_as = (backend, 40000), (vip[0], 40000)
    assert_becomes(lb, tcp(caller, vip, "S"), tcp(seen_as, (backend, 80), "S"))
    assert_becomes(lb, tcp((backend, 80), seen_as, "SA"), tcp(vip, caller, "SA"))


@pytest.mark.parametrize(("port", "overhead"), [(1, 20), (2, 40), (3, 28), (4, 48)])
def test_too_big_about_a_wrapped_packet_reaches_its_client(lb, hosts, port, overhead):
    (client, vip), version = ends(hosts, port), TUNNELS[port][1]
    packet = tcp(client, vip, payload=bytes(1350))
    wrapped, router = lb.send(packet).data, VERSIONS[version]["router"]
    error = too_big(router, SOURCES[version], wrapped[: 14 + 200], 1400)
    expected = too_big(vip[0], client[0], bytes(packet)[: 14 + 200 - overhead], 1400 - overhead)
    if IP in expected:
        expected[IP].flags, expected[IP].id = "DF", 0
    assert_becomes(lb, error, expected)
    for quote in (wrapped[: 14 + overhead + 8], wrapped.replace(bytes(packet)[14:], bytes(1500))):
        unusable = too_big(router, SOURCES[version], quote[:214], 1400)
        assert lb.send(unusable).reason == "ICMP error without a connection"


def test_flows_spread_over_a_prefix_of_outer_sources_and_segments_are_clamped(target):
    client, vip = ends(VERSIONS[4])
    services = [
        {"vip": vip[0], "port": port, "backends": BACKENDS[version]}
        for port, version in ((80, 4), (81, 6))
    ]
    settings = {"mode": "ipip", "source": "172.16.0.0/28, 100::/64", "mss": 1400}
    lb = Harness(Lb, target, services=services, connections=256, maglev_size=7, **settings)
    for port, prefix in ((80, "172.16.0.0/28"), (81, "100::/64")):
        packets = [tcp((client[0], 5000 + n), (vip[0], port)) for n in range(64)]
        sources = [lb.send(packet).packet[1].src for packet in packets * 2]
        assert sources[:64] == sources[64:] and len(set(sources)) >= 15
        assert all(ip_address(each) in ip_network(prefix) for each in sources)
    large, clamped = ({"options": [("MSS", size)]} for size in (1460, 1400))
    assert (
        lb.send(tcp(client, vip, "S", **large)).data[34:]
        == bytes(tcp(client, vip, "S", **clamped))[14:]
    )
    assert_becomes(lb, tcp(vip, client, "SA", **large), tcp(vip, client, "SA", **clamped))


@pytest.mark.parametrize("nf", ["natlb", *thorough("lb")])
def test_there_can_be_65536_backends(nf):
    first = ip_address("10.0.0.0")
    services = [
        {
            "vip": "203.0.113.80",
            "port": 1 + n,
            "backends": [first + 512 * n + m for m in range(512)],
        }
        for n in range(128)
    ]
    balancer = Harness(nf, "soft", services=services, connections=64, maglev_size=521)
    client, vip = ("198.51.100.7", 5000), ("203.0.113.80", 128)
    sent = balancer.send(tcp(client, vip))
    assert ip_address(destination(sent)[0]) >= first + 127 * 512
    assert_becomes(balancer, tcp(destination(sent), source(sent)), tcp(vip, client))
