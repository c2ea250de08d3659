"""The two are held to a real card's rates, to physics, and to each other."""

import csv
from functools import cache
from random import Random

import numpy as np
import pytest

from dataplane import (
    Counter,
    Flow4,
    Hash,
    LateenError,
    NetworkFunction,
    Register,
    Table,
    forward,
    u64,
)
from dataplane.planner import model, paths, search
from dataplane.planner.device import Costs, Ports
from dataplane.planner.greedy import Limits
from dataplane.planner.layout import layout_of, overflows
from dataplane.planner.plan import Plan
from dataplane.planner.popularity import Classes, Popularity, miss_ratios
from dataplane.targets.nfp import structs
from testbed.bench.planning import chance, hardware
from testbed.bench.planning.loads import FUNCTIONS, Load
from testbed.bench.planning.rig import DEVICE, Rig
from testbed.calibration.fitting import Timing, fit, fit_ports
from tests.support.outside import SHARED, need

PACKETS = 60_000


@cache
def rig_of(name):
    return Rig(FUNCTIONS[name]())


def offered(name, load):
    rig_of(name).offer(load, PACKETS)
    return rig_of(name)


def laid_out(rig, place="emem", **plan):
    plan = {"device": DEVICE.name, "placement": {"*": place}} | plan
    return layout_of(Plan.model_validate(plan), rig.footprint, DEVICE)


def test_both_agree_with_the_real_card():
    path = SHARED / "devices/agilio-cx40-measured.csv"
    need(path.exists(), path)
    with path.open() as file:
        rows = [row for row in csv.DictReader(file) if row["operations"] in ("1", "4", "12", "13")]
    assert len(rows) > 20
    for row in rows:
        rates = hardware.rates_of(row["program"], int(row["operations"]), int(row["cores"]))
        assert rates == pytest.approx([int(row["packets_per_second"])] * 2, rel=0.05), row


def test_the_model_follows_the_emulator_on_random_layouts():
    random, errors = Random(1), []
    for load in (Load(3000, 1.1, newcomers=0.01), Load(10_000, size=256)):
        rig = offered("limiter", load)
        for layout in (chance.layout(random, rig.footprint) for _ in range(8)):
            errors.append(abs(rig.predict(layout).pps / rig.emulate(layout).pps - 1))
    assert np.mean(errors) < 0.05


@pytest.mark.parametrize(
    ("load", "plan", "resource", "pps"),
    [
        (Load(1000), {}, "MAC", 54.4e6),
        (Load(1000, size=1500), {}, "MAC", 80e9 / 8 / 1524),
        (Load(1000), {"host_share": 1, "host_cores": 16}, "PCIe", 40e6),
        (Load(1000), {"cores": 1}, "NIC cores", None),
        (Load(1000), {"host_share": 1}, "host cores", None),
        (Load(1), {}, "lock on buckets", None),
        (Load(500_000), {"place": {"memory": "emem"}}, "DRAM", None),
    ],
)
def test_each_limit_binds_in_both(load, plan, resource, pps):
    rig = offered("limiter", load)
    layout = laid_out(rig, **plan)
    reading, prediction = rig.emulate(layout), rig.predict(layout)
    assert max(reading.utilisation, key=reading.utilisation.get) == resource
    assert reading.utilisation[resource] == pytest.approx(1, abs=0.05)
    assert prediction.bottleneck == resource
    assert reading.pps == pytest.approx(pps or prediction.pps, rel=0.01 if pps else 0.15)


def test_the_busiest_island_bounds_the_rate_though_it_keeps_changing():
    rig = offered("firewall", Load(100, 1.5, shift=1 << 14))
    cache = {"memory": "cls", "entries": 64, "copies": "sharded"}
    places = {"*": "emem", "ipv4.connections": {"memory": "emem", "cache": cache}}
    layout = laid_out(rig, cores=10, placement=places)
    assert rig.predict(layout).pps == pytest.approx(rig.emulate(layout).pps, rel=0.1)


def test_a_card_completes_only_the_flows_that_it_holds():
    rig = offered("limiter", Load(4000))
    reading = rig.emulate(laid_out(rig, {"memory": "emem", "entries": 1000}))
    assert reading.signs.nic_share == pytest.approx(0.25, abs=0.02)
    assert reading.mean_latency_seconds <= reading.p99_latency_seconds


def test_shedding_keeps_the_host_for_established_flows():
    rig = offered("limiter", Load(4000, newcomers=0.3))
    layout = laid_out(rig, {"memory": "emem", "entries": 3000})
    shed, dropped = (
        rig.emulate(layout, when_full=way) for way in (structs.SHED, structs.TAIL_DROP)
    )
    assert shed.established_pps == pytest.approx(0.7 * shed.pps, rel=0.02)
    assert dropped.established_pps < 0.95 * shed.established_pps


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (
            {"place": {"memory": "cls", "copies": "single", "entries": 1000}},
            "`cls` overflows by 14,464 bytes",
        ),
        ({"cores": 53}, "NIC overflows by 3 cores"),
        ({"place": "local"}, "packets change `buckets`"),
        ({"place": {"memory": "ctm", "entries": 9, "copies": "replicated"}}, "sharded or single"),
        ({"place": "emen"}, "Did you mean `emem`"),
        ({"placement": {"bucket": "emem"}}, "Did you mean `buckets`"),
        ({"placement": {}}, "no place for `buckets`"),
    ],
)
def test_a_layout_that_cannot_be_is_refused(plan, message):
    with pytest.raises(LateenError, match=message):
        laid_out(rig_of("limiter"), **plan)


def test_code_that_does_not_fit_is_refused():
    rig = rig_of("limiter")
    small = DEVICE.flow_processors.model_copy(update={"code_store": 100})
    (problem,) = overflows(
        DEVICE.model_copy(update={"flow_processors": small}), [(rig.footprint, laid_out(rig))]
    )
    assert problem.startswith("the code store overflows by")


def test_the_planner_moves_a_hot_lock_to_fast_memory():
    rig = offered("limiter", Load(5000, 1.2))
    layout = rig.plan(Limits())
    assert layout.places[0][0].memory == "cls"
    assert rig.emulate(layout).pps > 1.15 * rig.emulate(laid_out(rig)).pps


def test_specialised_code_spares_the_host_in_both():
    rig = offered("natlb", Load(1000, 1.0, newcomers=0.002))
    special, general = (rig.plan(Limits(50, 16), 53e6, may_specialise=may) for may in (True, False))
    assert special.code.precomputes and special.host_buckets == 0 < general.host_buckets
    reading, prediction = rig.emulate(special), rig.predict(special)
    assert reading.pps >= 53e6
    assert reading.host_seconds == pytest.approx(prediction.host_seconds, rel=0.1)
    assert reading.host_seconds < 0.2 * rig.emulate(general).host_seconds


def test_a_card_leaves_the_host_the_paths_that_it_has_no_code_for():
    rig = offered("sketch", Load(20_000, 1.0))
    room = laid_out(rig, paths=1)
    layout = paths.with_paths(room, 1, rig.workload, DEVICE)
    share = rig.workload.profile.paths[0][0]
    assert rig.emulate(room).signs.nic_share == 0 and share < 0.9
    assert rig.emulate(layout).signs.nic_share == pytest.approx(share, abs=0.01)
    assert rig.predict(layout).splits[0].nic_share == pytest.approx(share, abs=0.01)


def test_entries_that_are_too_small_for_a_path_are_told(caplog):
    rig = offered("limiter", Load(1000))
    room = laid_out(rig, {"memory": "emem", "entry_bytes": 32}, paths=1)
    assert not paths.with_paths(room, 1, rig.workload, DEVICE).code.paths
    assert "needs `entry_bytes: 40` for `buckets`" in caplog.text


def test_the_planner_finds_the_fewest_host_cores_for_a_rate():
    rig = offered("limiter", Load(20_000))
    layout = rig.plan(Limits(entries=5000), rate=40e6)
    assert layout.host_cores == 2 and rig.emulate(layout).pps >= 40e6
    assert rig.emulate(layout._replace(host_cores=1)).pps < 40e6


def test_nfs_that_share_a_card_get_cores_by_their_need():
    rig = offered("limiter", Load(20_000))
    tenants = [model.Tenant(rig.workload, laid_out(rig), share, str(share)) for share in (0.8, 0.2)]
    busy, quiet = search.plan(DEVICE, tenants, Limits(cores=20))
    assert busy.layout.cores >= 15 and busy.layout.cores + quiet.layout.cores == 20
    assert not overflows(DEVICE, [(rig.footprint, busy.layout), (rig.footprint, quiet.layout)])


def test_popularity_finds_no_favourites_in_uniform_traffic():
    accesses = np.random.default_rng(0).integers(50_000, size=100_000)
    assert Popularity.of(accesses, 50_000).held_by(5000) == pytest.approx(0.1, abs=0.01)


def test_only_moving_favourites_leave_places_stale():
    steady, moving = (Load(40_000, 0.8, shift).drawn(250_000, 0) for shift in (0, 100_000))
    for accesses, lost in ((steady, 0), (moving, 0.04)):
        popularity = Popularity.of(accesses, 40_000)
        whole = Popularity.of(np.random.default_rng(0).permutation(accesses), 40_000)
        assert whole.held_by(20_000) - popularity.held_by(20_000) == pytest.approx(lost, abs=0.01)


class ManyPaths(NetworkFunction):
    """Fourteen bits of a port choose its path. Each flow's first packet also reads any line."""

    def __init__(self):
        self.flows, self.words = Table(Flow4, size=1 << 20, idle=60), Register(u64, 1 << 20)
        self.counts, self.hash = Counter(14), Hash(u64)

    def process(self, packet):
        flow = packet.flow4
        for bit in range(14):
            if flow.src_port >> bit & 1:
                self.counts.count(packet, bit)
        if self.flows.lookup(flow) is None and self.flows.insert(flow) is not None:
            packet.ipv4.id = self.words[self.hash(flow.src << 16 | flow.src_port) % len(self.words)]
        return forward()


def test_new_flows_count_in_full_though_their_paths_are_too_many_to_keep():
    rig = Rig(ManyPaths())
    rig.offer(Load(10, newcomers=0.5), PACKETS)
    assert rig.predict(laid_out(rig)).splits[0].nic_share == pytest.approx(0.5, abs=0.03)
    split = rig.predict(laid_out(rig, host_share=1)).splits[0]
    _, of_registers = split.misses(split.host, 1 << 17)
    assert of_registers == pytest.approx(0.5, abs=0.03)


def test_fitting_finds_the_costs_that_made_the_timings():
    true = Costs(packet_ns=3, operation_ns=0, lookup_ns=0, insert_ns=40)
    ports, bare, deployed = Ports(packet_ns=50, byte_ns=0.25), [], []
    for load in (Load(100), Load(100, newcomers=0.5, size=512)):
        rig = offered("limiter", load)
        split = rig.predict(laid_out(rig, host_share=1)).splits[0]
        seconds = split.seconds(true, split.host)
        bare.append(Timing(split, split.host, 1e9 * seconds))
        deployed.append(Timing(split, split.host, 1e9 * (seconds + ports.seconds_for(load.size))))
    for split, load, nanoseconds in bare:
        assert 1e9 * split.seconds(fit(bare), load) == pytest.approx(nanoseconds, rel=0.05)
    assert fit_ports(true, deployed) == ports


def test_a_cache_of_a_quarter_of_uniform_lines_misses_three_quarters():
    (ratio,) = miss_ratios([Classes(np.array([4000.0]), np.array([1 / 4000]))], 1000)
    assert ratio == pytest.approx(0.75, abs=0.005)
