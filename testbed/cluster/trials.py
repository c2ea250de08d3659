"""One fault, and what the monitor makes of it."""

import random
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from controlplane.netmon.reading import State
from testbed.cluster import faults, layer_faults
from testbed.cluster.cluster import Cluster
from testbed.cluster.faults import Fault
from testbed.cluster.network import Network
from testbed.lab.namespaces import start


def trial(
    cluster: Cluster, harm: tuple[Fault, str, random.Random] | None, timeout: float, linger: float
) -> dict[str, Any]:
    """`harm` is a fault, its scope, and what draws its place.

    It goes on for `linger` seconds after the first finding, so that a second would show.
    """
    with ExitStack() as mend:
        began, component = time.time(), harm and _inject(cluster, *harm, mend)

        def findings_in(state: State) -> list[dict[str, Any]]:
            return [each for each in state["findings"] if each["start"] >= began]

        if cluster.wait_for(findings_in, timeout):
            time.sleep(linger)
        found = sorted(findings_in(cluster.state()), key=lambda each: each["start"])
        watched = time.time() - began
    return {
        "fault": str(harm[0]) if harm else "none",
        "injected": component,
        "watched_s": round(watched, 1),
        "findings": [
            {"component": each["component"], "kind": each["kind"]}
            | {"after_s": round(each["start"] - began, 2), "evidence": each["evidence"]}
            for each in found
        ],
    }


def _inject(
    cluster: Cluster, fault: Fault, scope: str, chance: random.Random, mend: ExitStack
) -> str:
    if not fault.amount:
        return layer_faults.inject(cluster, fault.kind, scope, chance, mend)
    mend.enter_context(
        faults.injected(fault, site := faults.choose(cluster.network, scope, chance))
    )
    return site.component


@contextmanager
def loaded(network: Network, rate: str, seconds: int) -> Iterator[None]:
    """Each pod sends TCP at `rate` to one on another node, for `seconds` at most. 0 is flat out."""
    nodes = network.nodes
    with ExitStack() as cleanup:
        for place, node in enumerate(nodes):
            for number, pod in enumerate(node.pods):
                other = nodes[(place + 1 + number % (len(nodes) - 1)) % len(nodes)]
                server, port = other.pods[number % len(other.pods)], 5300 + 16 * place + number
                with server.host.entered():
                    listening = ["iperf3", "-s", "-1", "-i0", "-p", port, "--forceflush"]
                    listener = start(
                        listening, cleanup, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
                    )
                assert listener.stdout is not None
                next(line for line in listener.stdout if b"listening" in line)
                with pod.host.entered():
                    sending = [
                        "iperf3",
                        "-c",
                        server.address,
                        "-p",
                        port,
                        "-b",
                        rate,
                        "-t",
                        seconds,
                    ]
                    start(sending, cleanup, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        yield
