"""Listening, until a signal says to stop."""

import asyncio
import logging
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import grpc
from finsy.proto import p4r
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from controlplane.api import addresses, transport
from controlplane.api import control_pb2 as pb
from controlplane.api.addresses import Tls
from controlplane.daemon.deployment import Deployment
from controlplane.daemon.handlers import handler_for
from controlplane.daemon.metrics import Metrics
from controlplane.daemon.node import Node
from controlplane.daemon.p4service import P4Service
from controlplane.daemon.records import StateDirectory
from controlplane.daemon.roles import Roles
from controlplane.daemon.service import ControlService
from dataplane.signals import ending_signals

log = logging.getLogger("lateen")

MAX_CALLS = 512
_Health = health_pb2.HealthCheckResponse


async def serve(
    state_directory: Path,
    places: Sequence[Path | str],
    tls: Tls | None,
    metrics_at: tuple[str, int] | None,
    max_memory: int,
    roles: Roles,
) -> None:
    # The socket, and every file of state, is for this user alone.
    os.umask(0o077)
    directory, checker = StateDirectory(state_directory), health.aio.HealthServicer()
    notes: set[asyncio.Task[None]] = set()

    def note_phase(deployment: Deployment) -> None:
        is_up = deployment.phase == pb.Deployment.RUNNING
        status = _Health.SERVING if is_up else _Health.NOT_SERVING
        notes.add(note := asyncio.create_task(checker.set(deployment.name, status)))
        note.add_done_callback(notes.discard)

    node = Node(directory, max_memory, note_phase, tls)
    metrics = Metrics(node)
    server = grpc.aio.server(options=transport.SERVER_OPTIONS, maximum_concurrent_rpcs=MAX_CALLS)
    services = {
        pb.DESCRIPTOR.services_by_name["Control"]: ControlService(node),
        p4r.DESCRIPTOR.services_by_name["P4Runtime"]: P4Service(node),
    }
    for service, servicer in services.items():
        server.add_generic_rpc_handlers([handler_for(service, servicer, metrics.observe, roles)])
        await checker.set(service.full_name, _Health.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    names = [*(s.full_name for s in services), health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(names, server)
    for place in places:
        transport.listen(server, place, tls)
    if metrics_at:
        metrics.serve(*metrics_at)

    stopping = asyncio.Event()
    for number in ending_signals():
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    node.restore()
    await server.start()
    log.info("Listening on %s.", " and ".join(map(addresses.grpc_target, places)))
    _tell_systemd(b"READY=1")
    await stopping.wait()
    await checker.enter_graceful_shutdown()
    await server.stop(grace=0.5)
    await node.stop()


def _tell_systemd(news: bytes) -> None:
    if address := os.environ.pop("NOTIFY_SOCKET", None):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
            sock.sendto(news, "\0" + address[1:] if address[0] == "@" else address)
