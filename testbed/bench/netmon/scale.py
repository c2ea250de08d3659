"""A real collector, and a thousand simulated agents. Each has its own connection, with TLS."""

import asyncio
import json
import random
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Address
from itertools import count
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

import grpc

from controlplane.api import netmon_pb2 as pb
from controlplane.kubernetes import certificates
from controlplane.kubernetes.inventory import RESPONDER, packed
from controlplane.netmon import COLLECTOR_PORT, SERVICE
from controlplane.netmon.reading import state_at
from dataplane import LateenError
from testbed.bench.netmon.usage import mebibytes, millicores
from testbed.bench.rows import Row
from testbed.cluster import objects
from testbed.cluster.cluster import LATEEN, WEB, tls_flags
from testbed.lab.namespaces import Host, Lab

#: For each node, and the peers that each pod talks to.
PODS, PEERS = 10, 3


def run(quick: bool) -> Iterator[Row]:
    nodes, seconds = (20, 2) if quick else (1000, 30)
    # Each connection takes a descriptor at either end.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with Lab() as lab:
        folder = Path(lab.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lateen-")))
        (folder / "objects").write_text(json.dumps({"items": list(_items(nodes))}))
        own, agents = certificates.issue(["127.0.0.1"])
        certificates.store(agents, folder / "agents")
        options = (
            f"--objects={folder / 'objects'}",
            *tls_flags(certificates.store(own, folder / "own")),
        )
        host = lab.host("control")
        collector = host.start([*LATEEN, "collector", *options], stderr=DEVNULL)
        _wait_until_reporting(host, 0)
        host.start([sys.executable, "-Pm", __name__, nodes, folder / "agents"])
        _wait_until_reporting(host, nodes)
        time.sleep(seconds / 3)
        used = millicores(collector.pid, lambda: time.sleep(seconds))
        _wait_until_reporting(host, nodes)
        case = f"the collector, with {nodes:,} simulated agents"
        yield Row(f"{case}: CPU", used, 1000, "one core", "millicores", True)
        yield Row(
            f"{case}: peak memory", mebibytes(collector.pid), 1024, "its pod's limit", "MiB", True
        )


def _wait_until_reporting(host: Host, agents: int) -> None:
    for _ in range(120):
        with suppress(LateenError), host.entered():
            if state_at(WEB)["agents"]["reporting"] == agents:
                return
        time.sleep(1)
    raise LateenError(f"the collector does not keep up with {agents:,} agents")


def _items(nodes: int) -> Iterator[dict[str, Any]]:
    for node in range(nodes):
        yield objects.node(f"node-{node}", str(IPv4Address("10.0.0.1") + node))
        for pod in range(node * PODS, (node + 1) * PODS):
            workload = f"app{pod % 200}" if pod % PODS else RESPONDER
            yield objects.pod(workload, str(pod), f"node-{node}", _address_of(pod))


def _address_of(pod: int) -> str:
    return str(IPv4Address("10.128.0.1") + pod)


async def _agent(node: int, nodes: int, credentials: grpc.ChannelCredentials) -> None:
    """It reports as a real one would, were all of its probes answered."""
    await asyncio.sleep(node / 100)
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    channel = grpc.aio.secure_channel(f"127.0.0.1:{COLLECTOR_PORT}", credentials, options)
    coding = pb.Report.SerializeToString, pb.Plan.FromString
    call: Any = channel.stream_stream(f"/{SERVICE}/Exchange", *coding)(wait_for_ready=True)
    plain, traffic = pb.Report(node=f"node-{node}", run=1), pb.Report()
    for pod in range(node * PODS, (node + 1) * PODS):
        for step in range(1, PEERS + 1):
            own, peer = (packed(_address_of(n % (nodes * PODS))) for n in (pod, pod + 17 * step))
            traffic.traffic.add(pod=own, peer=peer, sent_packets=90, sent_bytes=9000, round_trips=9)

    async def report() -> None:
        for plain.number in count(1):
            for probes in plain.probes:
                probes.least_seconds = random.uniform(1e-4, 2e-4)
            whole = pb.Report() if plain.number % 2 else pb.Report(traffic=traffic.traffic)
            whole.MergeFrom(plain)
            await call.write(whole)
            await asyncio.sleep(1 - (time.monotonic() + node / nodes) % 1)

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(report())
        async for plan in call:
            if plan.HasField("targets"):
                del plain.probes[:]
                for target in plan.targets.targets:
                    for is_udp in (False, True)[: 1 + target.is_node]:
                        plain.probes.add(
                            target=target.id, is_udp=is_udp, answered=22 >> target.is_node
                        )


async def _simulate(nodes: int, folder: Path) -> None:
    cert, key, ca = ((folder / file).read_bytes() for file in certificates.FILES)
    credentials = grpc.ssl_channel_credentials(ca, key, cert)
    await asyncio.gather(*(_agent(node, nodes, credentials) for node in range(nodes)))


if __name__ == "__main__":
    asyncio.run(_simulate(int(sys.argv[1]), Path(sys.argv[2])))
