"""Prometheus metrics. The daemon's own labels come from code or settings, never from packets."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from typing import Any, NamedTuple

import grpc
import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from controlplane.api import control_pb2 as pb
from controlplane.daemon.node import Node
from dataplane import LateenError

#: A value, after the values of its labels.
Sample = tuple[str | int, ...]


class Family(NamedTuple):
    """A counter if its name ends in `_total`."""

    name: str
    help: str
    samples: Callable[[Any], Iterable[Sample]]
    labels: tuple[str, ...] = ()


def _of_ports(name: str, help_text: str, field: str) -> Family:
    def samples(deployment: pb.Deployment) -> Iterator[Sample]:
        for port in deployment.ports:
            value = getattr(port, field)
            yield port.role, port.interface, value == "up" if field == "link" else value

    return Family(f"port_{name}", help_text, samples, ("role", "interface"))


def _of_offload_tables(name: str, help_text: str, field: str) -> Family:
    def samples(deployment: pb.Deployment) -> Iterator[Sample]:
        return (
            (offloaded.table, getattr(offloaded, field))
            for offloaded in deployment.residency.shelves
        )

    return Family(f"nic_{name}", help_text, samples, ("table",))


_ALWAYS = (
    Family(
        "deployment_info",
        "What a deployment runs.",
        lambda d: [(d.nf, d.target, 1)],
        ("nf", "target"),
    ),
    Family(
        "deployment_up",
        "Whether it is running, or is a standby.",
        lambda d: [(d.phase in (d.RUNNING, d.STANDBY),)],
    ),
    Family("deployment_active", "Whether it is running.", lambda d: [(d.phase == d.RUNNING,)]),
    Family(
        "standby_lag_seconds",
        "The age of a standby's copy.",
        lambda d: [(d.standby.lag_seconds,)] * d.HasField("standby"),
    ),
    Family(
        "standby_ready",
        "Whether a standby is following, and could take over.",
        lambda d: [(d.standby.is_ready,)] * d.HasField("standby"),
    ),
    Family("deployment_revision", "1, plus the number of updates.", lambda d: [(d.revision,)]),
    Family("deployment_restarts_total", "Starts after a failure.", lambda d: [(d.restarts,)]),
)
_WHILE_RUNNING = (
    Family(
        "state_limit_bytes", "Its state when all tables are full.", lambda d: [(d.memory_bytes,)]
    ),
    Family("packets_total", "Packets, forwarded or dropped.", lambda d: [(d.counters.packets,)]),
    Family("forwarded_packets_total", "Packets forwarded.", lambda d: [(d.counters.forwarded,)]),
    Family(
        "dropped_packets_total",
        "Packets dropped.",
        lambda d: sorted(d.counters.drops.items()),
        ("reason",),
    ),
    Family("copies_total", "Copies made of packets.", lambda d: [(d.counters.copies,)]),
    Family(
        "dropped_copies_total",
        "Copies dropped.",
        lambda d: sorted(d.counters.dropped_copies.items()),
        ("reason",),
    ),
    Family(
        "lost_packet_ins_total",
        "Packets for the controller that none received.",
        lambda d: [(d.counters.lost_packet_ins,)],
    ),
    Family(
        "lost_digests_total",
        "Records for a digest that no controller received.",
        lambda d: [(d.counters.lost_digests,)],
    ),
    Family("standbys", "The standbys that follow it.", lambda d: [(d.standbys,)]),
    Family("nic_packets_total", "Packets completed on the NIC.", lambda d: [(d.counters.on_nic,)]),
    _of_offload_tables("entries", "A table's entries on the NIC.", "resident"),
    _of_offload_tables("entries_limit", "The NIC's room for a table's entries.", "capacity"),
    _of_offload_tables("installs_total", "Entries moved to the NIC.", "installs"),
    _of_offload_tables("evictions_total", "Entries moved off the NIC.", "evictions"),
    Family(
        "plan_drift",
        "Whether traffic has drifted from the plan.",
        lambda d: [(bool(d.residency.drift),)],
    ),
    Family(
        "overload_level",
        "0 if calm, 1 if shedding new flows, and 2 if shedding established ones too.",
        lambda d: [(max(d.overload.level - d.overload.CALM, 0),)],
    ),
    Family("overload_episodes_total", "Episodes.", lambda d: [(d.overload.episode_count,)]),
    _of_ports("up", "Whether a port's link is up.", "link"),
    _of_ports("received_packets_total", "Frames received.", "received"),
    _of_ports("received_bytes_total", "Bytes received.", "received_bytes"),
    _of_ports("transmitted_packets_total", "Frames sent.", "sent"),
    _of_ports("transmitted_bytes_total", "Bytes sent.", "sent_bytes"),
    Family(
        "table_entries",
        "Entries in a table.",
        lambda d: ((table.name, table.entries) for table in d.tables),
        ("table",),
    ),
    Family(
        "table_entries_limit",
        "The entries that a table has room for.",
        lambda d: ((table.name, table.capacity) for table in d.tables),
        ("table",),
    ),
)

_OF_PREDICTORS = (
    Family(
        "predictor_rows_total",
        "Remote embeddings, by where they came from.",
        lambda p: [("received", p.received_rows), ("predicted", p.predicted_rows)],
        ("source",),
    ),
    Family("predictor_entries", "Embeddings that have a history.", lambda p: [(p.resident,)]),
    Family("predictor_cpu_seconds_total", "Its CPU time.", lambda p: [(p.cpu_nanoseconds / 1e9,)]),
)


def _of_controllers(deployments: Iterable[pb.Deployment]) -> Iterable[Metric]:
    """None takes a name that the daemon has."""
    own = [
        *(f.name for f in (*_ALWAYS, *_WHILE_RUNNING, *_OF_PREDICTORS)),
        "grpc_requests",
        "build",
    ]
    taken = {name.removesuffix("_total") for name in (*own, "build_info", "grpc_requests_created")}
    families: dict[str, Metric] = {}
    for deployment in deployments:
        for each in deployment.metrics:
            if (stem := each.name.removesuffix("_total")) not in taken:
                kind: Any = "gauge" if stem == each.name else "counter"
                family = families.setdefault(each.name, Metric(f"lateen_{stem}", each.help, kind))
                labels = {"deployment": deployment.name, **each.labels}
                family.add_sample(f"lateen_{each.name}", labels, each.value)
    return families.values()


class Metrics(Collector):
    def __init__(self, node: Node) -> None:
        self._node = node
        self._loop = asyncio.get_running_loop()
        self._registry = registry = prometheus.CollectorRegistry()
        registry.register(self)
        prometheus.ProcessCollector(registry=registry)
        build = prometheus.Info("lateen_build", "Lateen's version.", registry=registry)
        build.info({"version": version("lateen")})
        self._calls = prometheus.Counter(
            "lateen_grpc_requests", "Finished calls.", ("method", "code"), registry=registry
        )

    def observe(self, method: str, code: grpc.StatusCode) -> None:
        self._calls.labels(method, code.name).inc()

    def serve(self, host: str, port: int) -> None:
        try:
            prometheus.start_http_server(port, host.strip("[]"), self._registry)
        except OSError as error:
            raise LateenError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None

    def collect(self) -> Iterator[Metric]:
        """This runs on one of the HTTP server's threads."""
        deployments, predictors = asyncio.run_coroutine_threadsafe(
            self._read(), self._loop
        ).result()
        running = [deployment for deployment in deployments if deployment.pid]
        groups = (_ALWAYS, deployments), (_WHILE_RUNNING, running), (_OF_PREDICTORS, predictors)
        for families, subjects in groups:
            for name, help_text, samples, labels in families:
                kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                family = kind(f"lateen_{name}", help_text, labels=["deployment", *labels])
                for deployment in subjects:
                    for *values, number in samples(deployment):
                        family.add_metric([deployment.name, *map(str, values)], float(number))
                yield family
        yield from _of_controllers(running)

    async def _read(self) -> tuple[list[Any], list[Any]]:
        return await self._node.statuses(), self._node.predictors.describe()
