"""The programs beside this file, with their STF tests and on every target."""

import random

import pytest

from dataplane import LateenError
from dataplane.loading.configured import ConfiguredNf
from dataplane.ports.batch import Frame
from dataplane.testing import Harness
from testbed.stf import runner
from tests.support import p4_programs
from tests.support.conformance import assert_conforms
from tests.support.outside import ROOT
from tests.support.p4_programs import PROGRAMS
from tests.support.packets import tcp
from tests.support.thorough import thorough

ROUTER = ROOT / "examples/router.p4"


@pytest.mark.parametrize("name", ["parsing", "control", "controlled", "copies"])
def test_its_stf_file_passes(name, target):
    path = PROGRAMS / f"{name}.p4"
    assert runner.run(str(path), path.with_suffix(".stf"), target, {}) == ("passed", "")


@pytest.fixture
def copies(tmp_path):
    commands = (PROGRAMS / "copies.stf").read_text().partition("\n\n")[0]
    (tmp_path / "entries").write_text(commands)
    return {"entries": [tmp_path / "entries"]}


def test_every_packet_and_copy_has_its_reason(copies):
    nf = Harness(PROGRAMS / "copies.p4", **copies)
    results = {step: nf.send(bytes([step, 0, 0, 0, 0, 0])) for step in (1, 7, 8, 10)}
    reasons = [None, "dropped in ingress", "no port to copy to", "recirculated too often"]
    assert [result.reason for result in results.values()] == reasons
    assert [copy.reason for copy in results[1].copies] == [None, None, None, "dropped in egress"]


def test_clones_of_clones_end(tmp_path, target):
    path = p4_programs.write(tmp_path, egress="clone(CloneType.E2E, 1);")
    (tmp_path / "entries").write_text("mirroring_add 1 3")
    result = Harness(path, target, entries=[tmp_path / "entries"]).send(bytes(60))
    assert [copy.reason for copy in result.copies] == [None] * 64 + ["too many copies"]
    assert result.port == 2


def test_only_ethernet_is_parsed():
    assert (
        Harness(ROUTER).send(tcp(("10.0.0.1", 1), ("10.0.0.2", 2))["IP"]).reason
        == "not an Ethernet frame"
    )


def test_it_can_be_chained_unless_it_copies():
    entries = [ROUTER.with_suffix(".txt")]
    chain = Harness(f"{ROUTER},nat", entries=entries, public="203.0.113.1")
    result = chain.send(tcp(("10.0.0.1", 5000), ("192.0.2.9", 80)))
    assert (result.port, result.packet.ttl, result.packet["IP"].src) == (2, 63, "203.0.113.1")
    with pytest.raises(LateenError, match="cannot be part of a chain"):
        Harness(f"{PROGRAMS / 'copies.p4'},passthrough")


def test_the_router_is_completed_on_each_nic():
    make = ConfiguredNf(ROUTER, {"entries": [ROUTER.with_suffix(".txt")]}).build
    hosts = (f"{10 + 182 * (n % 2)}.0.2.{n % 5}" for n in range(200))
    frames = [Frame(bytes(tcp(("10.0.0.1", 5000), (host, 80))), n) for n, host in enumerate(hosts)]
    fates = assert_conforms(make, frames, on_nic=200, also={"nfp": 200})
    assert {fate[1] for fate in fates} == {2, 3}


@pytest.mark.parametrize("name", ["copies", *thorough("parsing", "control")])
def test_random_bytes_fare_alike(name, copies):
    rng, settings = random.Random(1), copies if name == "copies" else {}
    frames = [
        Frame(
            bytes([rng.randrange(14), *rng.choices([0, 1, 2, 8, 16, 255], k=rng.randrange(30))]), n
        )
        for n in range(600)
    ]
    fates = assert_conforms(ConfiguredNf(PROGRAMS / f"{name}.p4", settings).build, frames)
    assert len({*map(repr, fates)}) > 200
