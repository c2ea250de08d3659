"""How soon each exchange reaches `exact`'s accuracy, behind rate-limited links."""

import os
from collections.abc import Iterator

from testbed.bench.gnn.generating import scattered
from testbed.bench.gnn.runs import WORKERS, Runs
from testbed.bench.gnn.scoring import Scorer
from testbed.bench.rows import Row
from testbed.cluster.network import Network
from testbed.gnn import launching
from testbed.lab.daemon import Daemon
from testbed.lab.namespaces import Host, Lab

#: In Mbit/s.
_LINKS = 100, 1000
_WAYS = ("sample", 0.25), ("stale", 0.25), ("stale", 0.08), ("predict", 0.08)
_TOLERANCE = 0.01


def run(quick: bool) -> Iterator[Row]:
    launching.prepare()
    nodes, epochs = (2000, 10) if quick else (16_000, 200)
    with Lab() as lab:
        network = Network(lab)
        hosts = [network.plug_in(lab.host(f"worker-{n}"), n) for n in range(1, WORKERS + 1)]
        graph, daemon = scattered(nodes, 10 * nodes), Daemon(lab.cleanup).address
        runs = Runs("scattered", graph, daemon, epochs=epochs, checkpoints=2)
        for rate in _LINKS[-1:] if quick else _LINKS:
            for host in hosts:
                _limit(host, rate)
            yield from _rows(runs, hosts, f"{rate:,} Mbit/s", _WAYS[-1:] if quick else _WAYS)


def _limit(host: Host, rate: int) -> None:
    index, shape = host.link("eth0")["index"], {"burst": 256 * rate, "limit": 4 << 20}
    with host.netlink() as netlink:
        netlink.tc("replace", "tbf", index, 0x10000, rate=f"{rate}mbit", **shape)


def _rows(
    runs: Runs, hosts: list[Host], link: str, ways: tuple[tuple[str, float], ...]
) -> Iterator[Row]:
    scorer, exact = Scorer(runs.graph), runs.train(hosts, exchange="exact")
    assert abs(scorer.accuracy(exact.weights) - exact.test_accuracy) < 0.003
    soonest = scorer.seconds_to(aim := exact.test_accuracy - _TOLERANCE, exact)
    for mode, share in ways:
        result, title = runs.train(hosts, exchange=mode, share=share), f"{link}, {mode} {share:.0%}"
        note = f"accuracy {result.test_accuracy:.3f}, for {exact.test_accuracy:.3f}"
        reached = scorer.seconds_to(aim, result)
        yield Row(f"{title}: time to accuracy", reached, soonest, "exact", "s", True, note=note)
        yield Row(f"{title}: all epochs", result.seconds, exact.seconds, "exact", "s", True)
        if cpu := result.predictor_seconds:
            # As if the predictors had kept every core from training meanwhile.
            least = result.seconds - cpu / len(os.sched_getaffinity(0))
            case, note = f"{title}: all epochs, with a DPU", f"predictors took {cpu:.1f} s of CPU"
            yield Row(case, least, exact.seconds, "exact", "s", True, kind="predicted", note=note)
