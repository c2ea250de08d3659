"""The collector's process: the agents' streams, the watches, and the clock."""

import asyncio
import logging
import socket
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import grpc

from controlplane.api import netmon_pb2 as pb
from controlplane.api import transport
from controlplane.api.addresses import Tls, host_and_port
from controlplane.kubernetes import certificates
from controlplane.kubernetes.api import Api
from controlplane.kubernetes.inventory import Inventory
from controlplane.netmon import SERVICE
from controlplane.netmon.collector import web
from controlplane.netmon.collector.assignments import MOST_SERVICES
from controlplane.netmon.collector.events import Events
from controlplane.netmon.collector.findings import Finding
from controlplane.netmon.collector.monitor import Monitor

log = logging.getLogger("lateen")

_REVIEWS = 0.2
# A full report has 3,072 rows of traffic.
_LARGEST_REPORT = 1 << 20
#: In a tunnel too, it fits IPv6's least MTU.
_SEGMENT = 1024


class Addresses(NamedTuple):
    #: HOST:PORT, for the agents: where it listens, and where its node passes that on, if it does.
    listen: str
    direct: str
    page: tuple[str, int]


async def collect(api: Api, addresses: Addresses, tls: Tls | None, names: Sequence[str]) -> None:
    """Without `tls`, its certificate is kept in the cluster, and is for these `names`."""
    inventory, events = Inventory(), Events(api)
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lateen-")))
        tls = tls or await certificates.provide(api, names, folder)
        async with asyncio.TaskGroup() as tasks:
            await inventory.follow(api, tasks)
            tasks.create_task(events.publish())
            await serve(inventory, addresses, tls, events.add)


async def serve(
    inventory: Inventory,
    addresses: Addresses,
    tls: Tls,
    publish: Callable[[Finding], None],
) -> None:
    def tell(finding: Finding) -> None:
        news = "is over" if finding.end else f"has begun: {finding.evidence}"
        log.info("%s: %s %s", finding.component, finding.kind, news)
        publish(finding)

    listen, direct, page = addresses
    monitor, server = Monitor(inventory, tell), grpc.aio.server(options=_options())
    server.add_generic_rpc_handlers([_handler(monitor, direct)])
    transport.listen(server, listen, tls)
    _keep_segments_small(host_and_port(listen)[1])
    with web.serving(monitor, *page):
        await server.start()
        log.info("Listening on %s, with a page on %s:%d.", listen, *page)
        try:
            most = MOST_SERVICES
            while True:
                monitor.review(time.monotonic())
                if len(inventory.probed) > most:
                    most = len(inventory.probed)
                    log.warning(
                        "Of %d Services with the label, %d are checked.", most, MOST_SERVICES
                    )
                await asyncio.sleep(_REVIEWS)
        finally:
            await server.stop(0)


def _options() -> list[tuple[str, int]]:
    limit = {"grpc.max_receive_message_length": _LARGEST_REPORT}
    return list((dict(transport.SERVER_OPTIONS) | limit | dict(transport.PINGS_ALLOWED)).items())


def _keep_segments_small(port: int) -> None:
    """So that reports of an MTU black hole get through it. gRPC has no such option."""
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError), socket.fromfd(int(descriptor.name), socket.AF_INET6, 0) as own:
            if own.getsockname()[1:2] == (port,):
                own.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, _SEGMENT)


def _handler(monitor: Monitor, direct: str) -> grpc.GenericRpcHandler:
    async def exchange(reports: AsyncIterator[pb.Report], context: Any) -> AsyncIterator[pb.Plan]:
        is_first = True
        async for report in reports:
            if report.node not in monitor.inventory.nodes:
                problem = f"the cluster has no node `{report.node[:253]}`. Give --node."
                await context.abort(grpc.StatusCode.NOT_FOUND, problem)
            if (plan := monitor.hear(report, time.monotonic(), is_first=is_first)) is not None:
                if is_first:
                    plan.direct_address = direct
                yield plan
            is_first = False

    coding = pb.Report.FromString, pb.Plan.SerializeToString
    methods = {"Exchange": grpc.stream_stream_rpc_method_handler(exchange, *coding)}
    return grpc.method_handlers_generic_handler(SERVICE, methods)
