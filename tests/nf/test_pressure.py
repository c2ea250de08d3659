"""One host does not starve the rest."""

import pytest

from dataplane.testing import Harness
from nf.firewall import Firewall
from nf.lb import Lb
from nf.limiter import Limiter
from nf.nat import Nat
from nf.natlb import NatLb
from testbed.bench import pressure
from tests.support.packets import destination, source, tcp, udp

PUBLIC, SERVER = "203.0.113.1", ("192.0.2.1", 80)
GREEDY, QUIET = "10.0.0.66", ("10.0.0.2", 5000)
SERVICES = {"vip": SERVER[0], "port": 80, "backends": "10.1.0.1"}


@pytest.mark.parametrize("load", pressure.LOADS, ids=lambda load: f"{load.nf}, {load.title}")
def test_with_default_settings_a_quiet_host_connects_and_loses_nothing(load):
    connected, lost = pressure.measure(load, rounds=40)
    assert connected.ours >= 99 and lost.ours == 0


def test_a_port_comes_free_though_its_mapping_has_several_sessions(target):
    nat = Harness(Nat, target, public=PUBLIC, ports="2000-2007", sessions=256)
    for port in range(8):
        for server in (SERVER, ("192.0.2.2", 80), ("192.0.2.3", 80)):
            assert nat.send(
                udp(server, source(nat.send(udp((GREEDY, 3000 + port), server))))
            ).forwarded
    for port in range(3):
        quiet = (QUIET[0], 5000 + port)
        assert destination(nat.send(udp(SERVER, source(nat.send(udp(quiet, SERVER)))))) == quiet
    nat.wait(301)
    nat.send(bytes(60))
    assert len(nat.nf.sessions) == len(nat.nf.mappings) == 0
    assert all(nat.send(udp((GREEDY, 3000 + port), SERVER)).forwarded for port in range(8))


def test_a_stranger_whom_the_host_answers_is_the_one_that_pays(target):
    nat = Harness(Nat, target, public=PUBLIC, sessions=16)
    mapped = source(nat.send(udp(QUIET, SERVER)))
    nat.send(udp(SERVER, mapped))
    for port in range(1, 40):
        nat.wait(0.1)
        if nat.send(udp(("198.51.100.66", port), mapped)).forwarded:
            nat.send(udp(QUIET, ("198.51.100.66", port)))
    assert nat.send(tcp(QUIET, SERVER, "S")).forwarded
    assert destination(nat.send(udp(SERVER, mapped))) == QUIET
    assert sum(not session.is_inbound for _, session in nat.nf.sessions.items()) == 2


@pytest.mark.parametrize(
    ("nf", "settings"),
    [
        (Nat, {"public": PUBLIC, "sessions": 64, "sessions_per_host": 3}),
        (Nat, {"public": PUBLIC, "sessions": 64, "ports_per_host": 3}),
        (Firewall, {"connections": 64, "connections_per_host": 3}),
        (Lb, {"services": SERVICES, "connections": 64, "connections_per_host": 3}),
        (NatLb, {"services": SERVICES, "connections": 64, "connections_per_host": 3}),
    ],
)
def test_a_host_is_held_to_its_limit(nf, settings):
    harness = Harness(nf, "soft", **settings)
    for _ in range(2):
        reasons = [harness.send(tcp((GREEDY, 2000 + n), SERVER, "S")).reason for n in range(5)]
        assert reasons == [None] * 3 + ["host limit"] * 2
        assert harness.send(tcp(QUIET, SERVER, "S")).forwarded
        harness.wait(241)


def test_one_hosts_flows_do_not_take_every_bucket_of_the_limiter():
    limiter = Harness(Limiter, per="flow", buckets=8)
    assert {limiter.send(udp((GREEDY, n), SERVER)).reason for n in range(9)} == {None, "table full"}
    assert limiter.send(udp(QUIET, SERVER)).forwarded
