"""The doca target in the daemon, the planner and the self-test."""

import pytest

from testbed.lab import scenarios
from testbed.lab.daemon import Daemon
from testbed.lab.replaying import counters_at_rest
from testbed.selftest import script, suite
from tests.support.daemons import NAT, NAT_CHANGE, new_lab, refused, running_daemon
from tests.support.live import connected, numbered_datagrams, transferring
from tests.support.outside import lateen, lateen_error, lateen_json


@pytest.fixture
def only_nat(monkeypatch):
    monkeypatch.setattr(suite, "FUNCTIONS", {"nat": script.FUNCTIONS["nat"]})


def test_without_the_sdk_nothing_falls_back():
    with running_daemon() as daemon:
        with refused("FAILED_PRECONDITION", "the DOCA SDK is missing"):
            daemon.client.deploy("passthrough", "edge", target="doca")
        with refused("INVALID_ARGUMENT", "Add --target doca"):
            daemon.client.deploy("passthrough", "edge", hardware_meters=True)
        assert not daemon.client.deployments()
    assert "SDK is missing" in lateen_error("doctor", "--target", "doca", "--self-test")


def test_it_is_an_ordinary_nic_tier_and_the_planner_predicts_its_share(monkeypatch, tmp_path):
    monkeypatch.setenv("LATEEN_DOCA", "model")
    capture = tmp_path / "in.pcap"
    lateen("generate", "-o", capture, "--packets", "40k", "--flows", 100, "--protocol", "udp")
    with running_daemon() as daemon:
        client = daemon.client
        assert "on no card" in client.deploy("nat", "edge", NAT, target="doca").warnings[0]
        in_switch = lateen_json("inject", "edge", capture, "--address", daemon.address)["tiers"]
        assert client.counters("edge").on_nic == in_switch["nic"] > 38_000
        assert sum(table.resident for table in client.residency("edge").offload_tables) >= 100
        client.update("edge", NAT_CHANGE)
        assert sum(table.resident for table in client.residency("edge").offload_tables) >= 100
    options = ("--device", "bluefield-3", "--traffic", capture)
    plan = lateen_json("plan", "nat", "--set", "public=203.0.113.1", *options)
    assert plan["nic_share"] == pytest.approx(in_switch["nic"] / 40_000, abs=0.02)


def test_missed_packets_cross_live_ports_through_the_driver(monkeypatch):
    monkeypatch.setenv("LATEEN_DOCA", "model")
    with new_lab() as lab:
        scenario = scenarios.nat(lab)
        ends = lab, *scenario.network.ends.values(), scenario.service
        client = Daemon(lab.cleanup, scenario.network.middle).client
        client.deploy("nat", "edge", NAT, target="doca", ports=scenario.network.ports)
        # On a busy machine admission control would shed the unanswered datagrams, as a new flow's.
        client.overload("edge", {"shed": False})
        with transferring(*connected(*ends)), numbered_datagrams(*ends):
            client.update("edge", NAT_CHANGE)
        counters = counters_at_rest(client, "edge")
        assert (counters.dropped, counters.packets) == (0, counters.forwarded)


def test_the_self_test_passes_on_the_model_and_can_fail(only_nat, monkeypatch):
    (result,) = suite.run([], on_model=True)
    assert (result.wrong, result.in_switch > 50) == ([], True)
    lines = script.lines_for
    monkeypatch.setattr(
        suite, "lines_for", lambda nf: (x._replace(expected=b"x") for x in lines(nf))
    )
    (result,) = suite.run([], on_model=True)
    assert len(result.wrong) == result.packets


def test_the_self_test_runs_over_cables(only_nat):
    with new_lab() as lab:
        card = lab.host("card")
        for port in "01":
            lab.connect(card, f"p{port}", card, f"far{port}")
        with card.entered():
            (result,) = suite.run(["p0=far0", "p1=far1"], on_model=True)
    assert (result.wrong, result.packets) == ([], 110)
