"""The active end of replication: the stream that a standby reads."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import count

from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.api.errors import ControlError
from controlplane.daemon.deployment import Deployment
from controlplane.daemon.following import THIS_DAEMON
from controlplane.runner.runner import Runner
from dataplane import LateenError

MAX_STANDBYS = 8
#: Seconds between passes over what has changed.
_REST = 0.025
_keys = count()


async def stream(deployment: Deployment, request: pb.FollowRequest) -> AsyncIterator[bytes]:
    """Changes are fetched only once the last have been sent, so a slow standby gets fewer."""
    if request.daemon == THIS_DAEMON:
        raise LateenError("that is this daemon itself")
    if deployment.standbys == MAX_STANDBYS:
        message = f"a deployment has at most {MAX_STANDBYS} standbys"
        raise ControlError(StatusCode.RESOURCE_EXHAUSTED, message)
    key, told, version = next(_keys), None, await deployment.running_version()
    deployment.standbys += 1
    try:
        while True:
            version = await deployment.running_version()
            record = version.record
            news = (
                pb.Replica(spec=record.spec, revision=record.revision)
                if record is not told
                else None
            )
            if request.spec_only and news:
                yield news.SerializeToString()
                return
            try:
                changes, is_complete = await version.process.ask(Runner.replicate, key)
            except ControlError:
                if version is deployment.running:
                    raise
                continue
            # Two messages, one after the other, read as one.
            yield changes + (news.SerializeToString() if news else b"")
            told = record
            await asyncio.sleep(_REST * is_complete)
    finally:
        deployment.standbys -= 1
        with suppress(ControlError):
            await asyncio.shield(version.process.ask(Runner.stop_replicating, key))
