"""The four exchanges, with four workers behind rate-limited links."""

import logging
from collections.abc import Callable, Iterator
from statistics import mean, median
from typing import Any, NamedTuple

from testbed.bench.data import shared
from testbed.bench.gnn.generating import generated
from testbed.bench.gnn.scoring import Scorer
from testbed.bench.rows import Row
from testbed.cluster.network import Network
from testbed.gnn import Graph, Options, Result, launching
from testbed.gnn.jobs import BuiltIn, Job
from testbed.gnn.partitions import owners_of
from testbed.lab.daemon import Daemon
from testbed.lab.namespaces import Host, Lab

log = logging.getLogger("lateen")

_WORKERS, _LINK = 4, {"rate": "1000mbit", "burst": 256 << 10, "limit": 4 << 20}
_MODES = ("exact", "sample", "stale", "predict")
_SEEDS, _AUDITED_SEEDS, _TOLERANCE = 5, 2, 0.01


class Case(NamedTuple):
    name: str
    graph: Callable[[], Graph]
    hidden: int
    options: dict[str, Any]


def run(quick: bool) -> Iterator[Row]:
    launching.prepare()
    with Lab() as lab:
        hosts, daemon = _hosts_in(lab), Daemon(lab.cleanup)
        for case in _cases(quick):
            yield from _rows(case, hosts, daemon.address, 1 if quick else _SEEDS)


def _cases(quick: bool) -> Iterator[Case]:
    if quick:
        yield Case("20,000 edges", lambda: generated(2000, 20_000), 8, {"epochs": 10})
        return
    if (cora := shared("graphs") / "cora.npz").exists():
        yield Case("Cora", lambda: Graph.read(cora), 64, {})
    else:
        log.warning("Cora is left out: set LATEEN_SHARED to the folder that has graphs/.")
    options = {"epochs": 50, "learning_rate": 0.03}
    yield Case("10 million edges", lambda: generated(200_000, 10_000_000), 32, options)


def _hosts_in(lab: Lab) -> list[Host]:
    network = Network(lab)
    hosts = [network.plug_in(lab.host(f"worker-{n}"), n) for n in range(1, _WORKERS + 1)]
    for host in hosts:
        index = host.link("eth0")["index"]
        with host.netlink() as netlink:
            netlink.tc("add", "tbf", index, 0x10000, **_LINK)
    return hosts


def _rows(case: Case, hosts: list[Host], daemon: str, seeds: int) -> Iterator[Row]:
    graph, model = case.graph(), BuiltIn(hidden=case.hidden)
    owners, scorer = owners_of(graph, _WORKERS), Scorer(graph)

    def train(**given: Any) -> Result:
        log.info("%s: %s", case.name, ", ".join(f"{key} {value}" for key, value in given.items()))
        options = Options(workers=_WORKERS, **case.options, **given)
        return launching.launch(Job(graph, owners, model, options, daemon), hosts)

    figures: dict[str, list[tuple[float, ...]]] = {mode: [] for mode in _MODES}
    for seed in range(seeds):
        results = {mode: train(exchange=mode, seed=seed, checkpoints=2) for mode in _MODES}
        aim = results["exact"].test_accuracy - _TOLERANCE
        for mode, result in results.items():
            assert abs(scorer.accuracy(result.weights) - result.test_accuracy) < 0.003
            times = scorer.seconds_to(aim, result), result.seconds
            figures[mode].append((result.bytes_sent, result.test_accuracy, *times))
    for mode in _MODES[1:]:
        yield from _beside_exact(f"{case.name}, {mode}", figures[mode], figures["exact"])
    # `stale` gets the share at which it sends what `predict` does, requests included.
    share = round(figures["predict"][0][0] / figures["exact"][0][0], 3)
    predicted, stale = (
        [train(seed=seed, audit=True, **given) for seed in range(min(seeds, _AUDITED_SEEDS))]
        for given in ({"exchange": "predict"}, {"exchange": "stale", "share": share})
    )
    ours, theirs = (100 * mean(r.embedding_error or 0 for r in rs) for rs in (predicted, stale))
    note = f"with {predicted[0].bytes_sent / stale[0].bytes_sent:.1%} of its bytes"
    yield Row(f"{case.name}, predict: embedding error", ours, theirs, "stale", "%", True, note=note)


def _beside_exact(
    title: str, ours: list[tuple[float, ...]], exact: list[tuple[float, ...]]
) -> Iterator[Row]:
    measures: tuple[tuple[str, Callable[[list[float]], float], str], ...] = (
        ("sent", lambda counts: mean(counts) / 2**20, "MiB"),
        ("test accuracy", mean, "share"),
        ("time to accuracy", median, "s"),
        ("all epochs", median, "s"),
    )
    for place, (name, summary, unit) in enumerate(measures):
        own, peer = ([each[place] for each in runs] for runs in (ours, exact))
        yield Row(f"{title}: {name}", summary(own), summary(peer), "exact", unit, unit != "share")
