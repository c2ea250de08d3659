"""The collector's Prometheus metrics. No label is an address, and each set of them has a limit."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, product
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from controlplane.netmon.collector.failures import CLUSTER, DNS, MTU, OVERLAY, ROUTE, SERVICE
from controlplane.netmon.collector.findings import SILENT
from controlplane.netmon.collector.monitor import Monitor
from controlplane.netmon.collector.paths import KINDS
from controlplane.netmon.collector.view import agents_of, notable_paths
from controlplane.netmon.collector.workloads import COUNTS, Pair

MOST_FINDINGS, MOST_LINKS = 256, 1024
_SORTS = (
    *product(KINDS, ("pod", "node", "link")),
    *product((OVERLAY, ROUTE, MTU), ("node", "link", CLUSTER)),
    *product((SERVICE, DNS), ("node", "service")),
    (DNS, CLUSTER),
    (SILENT, "node"),
)
_OF_TRAFFIC = {
    "sent_packets": "Packets that the workload's pods sent.",
    "sent_bytes": "Bytes that they sent.",
    "received_packets": "Packets that they received.",
    "received_bytes": "Bytes that they received.",
    "retransmissions": "TCP segments and SCTP packets that they sent again.",
    "resets": "TCP resets and SCTP aborts, either way.",
    "round_trips": "Round trips that were timed.",
    "round_trip_seconds": "The sum of those round trips.",
}


def families_of(monitor: Monitor) -> Iterator[Metric]:
    active, agents = monitor.findings.active.values(), monitor.agents.items()
    now, ever = Counter((f.kind, f.scope) for f in active), monitor.findings.counts
    for name, text, counts in (("active_findings", "now", now), ("findings_total", "ever", ever)):
        samples = ((*sort, counts[sort]) for sort in _SORTS)
        yield _family(name, f"Findings, {text}.", ("kind", "scope"), samples)
    named = ((each.component, each.kind, 1) for each in islice(active, MOST_FINDINGS))
    yield _family("finding", "A component that is at fault.", ("component", "kind"), named)
    yield _family("agents", "Nodes, by their agents' state.", ["state"], agents_of(monitor).items())
    dropped = ((node, agent.dropped_reports) for node, agent in agents)
    yield _family("dropped_reports_total", "Those that no buffer held.", ["node"], dropped)
    for name, outcomes in (("probes_total", (False, True)), ("lost_probes_total", (True,))):
        probes = (
            (node, scope, sum(agent.probes[scope == "link", lost] for lost in outcomes))
            for (node, agent), scope in product(agents, ("link", "pod"))
        )
        yield _family(name, "Probes, by the node that sent them.", ("node", "scope"), probes)
    links = ((path, path.slowest()) for path in notable_paths(monitor, MOST_LINKS) if not path.uid)
    times = ((*sorted(path.nodes), delay.latest) for path, delay in links if delay)
    yield _family("link_round_trip_seconds", "A link's shortest, lately.", ("node", "peer"), times)
    for place, (name, text) in enumerate(_OF_TRAFFIC.items()):
        scale = 1e-9 if COUNTS[place].endswith("_ns") else 1
        rows = ((*pair, scale * counts[place]) for pair, counts in monitor.workloads.pairs.items())
        # Prometheus keeps `namespace` for the pod that it scrapes.
        yield _family(f"{name}_total", text, ("workload_namespace", *Pair._fields[1:]), rows)


def _family(name: str, text: str, labels: Sequence[str], rows: Iterable[Sequence[Any]]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"lateen_netmon_{name}", text, labels=labels)
    for *values, number in rows:
        family.add_metric(values, number)
    return family
