"""`lateen lab netmon`: a cluster, a hidden fault and the findings."""

import logging
import random
import time
from typing import Any

from controlplane.netmon.collector import failures
from controlplane.netmon.collector.paths import LOSS
from dataplane.bpf.syscall import check_privileges
from dataplane.errors import LateenError, did_you_mean
from testbed.cluster import apiserver, cni, faults, network, trials
from testbed.cluster.cluster import Cluster
from testbed.lab import programs
from testbed.lab.namespaces import Lab

log = logging.getLogger("lateen")

PODS = (3, 3, 3, 3)
#: Seconds: by when the wait for a finding is over, and how long it lasts at least and at most.
_DEADLINE, _SHORTEST, _LONGEST = 42, 8, 30
_LINGER = 3


def play(
    text: str, scope: str | None, seed: int | None, kind: str, *, with_load: bool
) -> dict[str, Any]:
    began, fault, chance = time.monotonic(), faults.Fault.parse(text), random.Random(seed)
    scopes, kind = faults.SCOPES[fault.kind if fault else LOSS], kind.strip().lower()
    scope = scope.strip().lower() if scope else chance.choice(scopes)
    if scope not in scopes:
        raise LateenError(f"this fault cannot be on `{scope}`. {did_you_mean(scope, scopes)}")
    if kind not in network.KINDS:
        raise LateenError(f"no pod network is `{kind}`. {did_you_mean(kind, network.KINDS)}")
    if fault and fault.kind == failures.OVERLAY and kind != network.OVERLAY:
        raise LateenError(f"a {kind} pod network has no overlay to block")
    check_privileges()
    programs.require("setpriv", "nft", *(fault.programs if fault else ()), *["iperf3"] * with_load)
    if with_api_server := apiserver.is_available():
        log.info("Starting kube-apiserver, 4 nodes, 12 pods and the monitor.")
    else:
        log.info(
            "Starting 4 nodes, 12 pods and the monitor, with a file in place of an API server."
        )
    if cni.plugins() is None:
        log.info("The CNI plugins are not installed, so the lab wires its pods itself.")
    with Lab() as lab:
        cluster = Cluster(lab, PODS, with_api_server=with_api_server, kind=kind)
        cluster.wait_until_learnt()
        if with_load:
            lab.cleanup.enter_context(trials.loaded(cluster.network, "20M", 2 * _LONGEST))
        log.info("The baselines are learnt. Watching.")
        left = min(max(began + _DEADLINE - time.monotonic(), _SHORTEST), _LONGEST)
        harm = (fault, scope, chance) if fault else None
        result = trials.trial(cluster, harm, left if harm else min(left, 10), _LINGER)
    return result | {"api_server": with_api_server, "network": kind}
