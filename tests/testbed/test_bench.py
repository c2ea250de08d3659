"""The benchmarks run, and check their own output. Their figures are not tested."""

from xml.etree import ElementTree

import pytest

from testbed.bench.forwarding import Contender
from testbed.bench.netmon import endpoints
from testbed.bench.plots import svg_of
from testbed.bench.ring import Ring
from testbed.bench.rows import Row
from testbed.bench.workloads import NatLbWorkload, NatWorkload
from testbed.lab.namespaces import can_make_namespaces
from tests.support.dpdk import need_dpdk
from tests.support.outside import SHARED, lateen_json, need, need_bpf, need_program
from tests.support.thorough import thorough

LOWER_IS_BETTER = (
    "s",
    "ms",
    "µs",
    "ns",
    "bytes",
    "MiB",
    "millicores",
    "findings",
    "entries",
    "% of a core",
    "% of windows",
    "host cores",
    "Arm cores",
)


def assert_well_formed(rows):
    assert rows
    for row in rows:
        assert {"case", "ours", "peer", "peer_name", "ratio"} <= row.keys()
        if row["ours"] * row["peer"] == 0:
            continue
        faster = row["ours"] / row["peer"]
        is_cost = row["unit"] in LOWER_IS_BETTER or row["case"].endswith(" error")
        assert row["ratio"] == pytest.approx(1 / faster if is_cost else faster, rel=0.05)


@pytest.mark.parametrize("name", ["nat", *thorough("scale", "natlb")])
def test_bench_beside_dpdk(name):
    need_dpdk()
    assert_well_formed(lateen_json("bench", name, "--quick")["rows"])


@pytest.mark.thorough
@pytest.mark.parametrize(
    "name", ["wire", pytest.param("workers", marks=pytest.mark.alone), "logs", "failover"]
)
def test_bench_on_dpdk_ports(name, every_core):
    need_dpdk()
    need(can_make_namespaces(), "the right to make network namespaces")
    assert_well_formed(lateen_json("bench", name, "--quick")["rows"])


@pytest.mark.thorough
def test_bench_calibration_predicts_each_device(every_core):
    need_dpdk()
    need_bpf()
    assert_well_formed(rows := lateen_json("bench", "calibration", "--quick")["rows"])
    devices = {row["case"].partition(":")[0] for row in rows if row["unit"] == "Mpps"}
    assert devices == {"soft", "xdp", "dpdk"}


def test_bench_file():
    need_program("tcprewrite")
    assert_well_formed(lateen_json("bench", "file", "--quick")["rows"])


@pytest.mark.parametrize("name", ["live", *thorough("control")])
def test_bench_beside_nftables(name):
    need_program("nft")
    need(can_make_namespaces(), "the right to make network namespaces")
    assert_well_formed(lateen_json("bench", name, "--quick")["rows"])


@pytest.mark.parametrize("name", ["residency", "xdp", *thorough("overload", "tcp")])
def test_bench_with_a_nic_tier(name):
    need_bpf()
    need_program("clang")
    assert_well_formed(lateen_json("bench", name, "--quick")["rows"])


@pytest.mark.parametrize(
    "name",
    [
        "model",
        "pressure",
        "gtpu",
        "p4",
        "planner",
        "grid",
        *thorough("changes", "language", "churn", "firewall", "startup"),
    ],
)
def test_bench_without_a_peer_program(name):
    assert_well_formed(lateen_json("bench", name, "--quick")["rows"])


@pytest.mark.parametrize("name", ["nids", "detector", *thorough("meter")])
def test_bench_of_the_defence(name):
    need((SHARED / "ddos").exists() or name != "nids", SHARED / "ddos")
    assert_well_formed(lateen_json("bench", name, "--quick")["rows"])


@pytest.mark.thorough
def test_bench_netmon():
    need_bpf()
    assert_well_formed(lateen_json("bench", "netmon", "--quick")["rows"])


@pytest.mark.thorough
def test_bench_of_endpoint_changes():
    need_bpf()
    need_program("kube-apiserver")
    assert_well_formed([row.as_json() for row in endpoints.run(quick=True)])


def test_bench_gnn():
    need(can_make_namespaces(), "the right to make network namespaces")
    assert_well_formed(lateen_json("bench", "gnn", "--quick")["rows"])


@pytest.mark.parametrize("workload", [NatWorkload(9), NatLbWorkload(9)])
def test_a_contender_that_does_nothing_is_caught(workload):
    class Idle:
        def process(self, batch):
            pass

    contender = Contender(Ring(Idle(), workload.framing.sizes), workload, workload.flows())
    contender.open()
    with pytest.raises(AssertionError, match="are not"):
        contender.prepare()


def test_a_plot_has_a_bar_for_each_figure(tmp_path):
    rows = lateen_json("bench", "offload", "--quick", "--plot", tmp_path / "out.svg")["rows"]
    assert_well_formed(rows)
    bars = ElementTree.parse(tmp_path / "out.svg").findall("{*}path")
    assert len(bars) == 2 * sum(row["unit"] == "host cores" for row in rows) > 0


def test_curves_are_drawn_beside_their_peer():
    points = [("a", 1, 0.5), ("a", 100, 0.9), ("b", 10, 0.7)]
    details = ({"panel": "<graph>", "curve": name, "bytes": place} for name, place, _ in points)
    rows = [
        Row("", p[2], 0.9, "exact", "share", details=d)
        for p, d in zip(points, details, strict=True)
    ]
    picture = ElementTree.fromstring(svg_of(rows))
    lines = [line.get("points") for line in picture.iterfind(".//{*}polyline")]
    assert lines[1:] == ["0,0 110,0 220,0", "0,220 220,0", "110,110"]
    assert "<graph>" in picture.itertext()
