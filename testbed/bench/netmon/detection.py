"""Faults in each layer of two pod networks, idle and under load; and ten minutes without one."""

import logging
import random
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import product
from statistics import median
from typing import Any

from controlplane.netmon.collector import failures
from testbed.bench.rows import Row
from testbed.cluster import apiserver, fault_trial, faults, network
from testbed.cluster.cluster import Cluster
from testbed.cluster.faults import Fault
from testbed.cluster.trials import loaded, trial
from testbed.lab.namespaces import Lab

log = logging.getLogger("lateen")

#: The seconds within which each should be found, and its trials for each scope and load.
AIMS = {
    Fault("delay", 10): (5, 4),
    Fault("loss", 5): (5, 4),
    Fault("delay", 2): (5, 1),
    Fault("loss", 1): (30, 1),
} | {Fault(layer): (10, 4) for layer in failures.LAYERS}
#: What each pod sends in each pod network's calm minutes. 0 is as much as the machine can.
_CALM = {None: 120, "20M": 120, "0": 60}

#: A fault, its scope and the load.
Case = tuple[Fault, str, str | None]


def run(quick: bool) -> Iterator[Row]:
    chance, results = random.Random(1), {fault: list[dict[str, Any]]() for fault in AIMS}
    cases: dict[str, list[Case]] = {kind: [] for kind in network.KINDS}
    for fault, (_, repeats) in AIMS.items():
        for scope, load, turn in product(faults.SCOPES[fault.kind], (None, "20M"), range(repeats)):
            is_routed = turn % 2 and fault.kind != failures.OVERLAY
            cases[network.ROUTED if is_routed else network.OVERLAY].append((fault, scope, load))
    false, watched = list[object](), 0
    for kind, own in [*cases.items()][: 1 if quick else None]:
        chance.shuffle(own)
        with Lab() as lab:
            with_api_server = apiserver.is_available() and not quick
            cluster = Cluster(lab, fault_trial.PODS, with_api_server=with_api_server, kind=kind)
            for fault, scope, load in own[:1] if quick else own:
                cluster.wait_until_learnt()
                with loaded(cluster.network, load, 60) if load else nullcontext():
                    result = trial(cluster, (fault, scope, chance), 40, 2)
                results[fault].append(result | {"under_load": bool(load), "network": kind})
                log.info("%s", _summary(results[fault][-1]))
            cluster.wait_until_learnt()
            for load, seconds in {None: 1}.items() if quick else _CALM.items():
                with loaded(cluster.network, load, seconds + 10) if load else nullcontext():
                    calm = trial(cluster, None, seconds, 0)
                false, watched = false + calm["findings"], watched + calm["watched_s"]
    for fault, trials in results.items():
        if trials:
            yield from _rows(fault, trials)
    case = f"findings in {watched:.0f} s without a fault"
    yield Row(case, len(false), 0, "the limit", "findings", True, details={"findings": false})


def _rows(fault: Fault, trials: list[dict[str, Any]]) -> Iterator[Row]:
    limit, right = AIMS[fault][0], [each for each in trials if _is_right(each, fault)]
    times = [each["findings"][0]["after_s"] for each in right]
    in_time = sum(time <= limit for time in times)
    note = f"{in_time} of {len(trials)}; {len(right)} right at any time"
    case, share = f"{fault}: one right finding within {limit} s", 100 * in_time / len(trials)
    yield Row(case, share, 95, "the aim", "%", note=note, details={"trials": trials})
    if times:
        note = f"at worst {max(times):.1f} s"
        yield Row(f"{fault}: median time", median(times), limit, "the limit", "s", True, note=note)


def _is_right(result: dict[str, Any], fault: Fault) -> bool:
    found = [(each["component"], each["kind"]) for each in result["findings"]]
    return found == [(result["injected"], fault.kind)]


def _summary(result: dict[str, Any]) -> str:
    found = (f"{f['kind']} on {f['component']} after {f['after_s']} s" for f in result["findings"])
    load = f", {result['network']}" + ", under load" * result["under_load"]
    return f"{result['fault']} on {result['injected']}{load}: {'; '.join(found) or 'not found'}"
