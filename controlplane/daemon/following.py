"""A standby's end of replication: keeping a copy of another daemon's deployment."""

import asyncio
import os
import secrets
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from pathlib import Path

import grpc

from controlplane.api import REFUSAL_TRAILER, addresses, transport
from controlplane.api import control_pb2 as pb
from controlplane.api.addresses import Tls
from controlplane.api.errors import ControlError
from controlplane.runner.replication import is_replicated
from dataplane import SECOND, LateenError
from dataplane.ports.loop import Emit
from dataplane.state import files
from dataplane.state.clock import Clock
from dataplane.state.mirror import MIRROR_FILE, Mirror
from dataplane.state.statefile import STATE_FILE

#: By which a daemon finds that it is asked to follow itself.
THIS_DAEMON = secrets.token_hex(8)
#: In seconds: between attempts to connect, and the longest silence of an active deployment.
_RETRIES, _SILENCE = 0.25, 10
#: For a question of the spec alone, which that deployment's runner need not answer.
_BRIEF_SILENCE = 2
#: Two machines' clocks run within this share of each other.
_DRIFT = 1e-4


async def replicas(
    name: str, source: pb.Source, own_tls: Tls | None, *, spec_only: bool = False
) -> AsyncGenerator[pb.Replica, None]:
    given = source.tls_cert, source.tls_key, source.tls_ca
    tls = Tls.of(*(Path(file) if file else None for file in given)) or own_tls
    place = addresses.resolve(source.address, tls, "a standby runs the code that it is sent")
    request = pb.FollowRequest(name=name, spec_only=spec_only, daemon=THIS_DAEMON)
    async with transport.async_channel_to(place, tls) as channel:
        follow = channel.unary_stream(
            "/lateen.v1.Control/Follow", pb.FollowRequest.SerializeToString, pb.Replica.FromString
        )
        call, seconds = follow(request), _BRIEF_SILENCE if spec_only else _SILENCE
        try:
            while True:
                async with asyncio.timeout(seconds):
                    replica = await call.read()
                if not isinstance(replica, pb.Replica):
                    raise ControlError(grpc.StatusCode.UNAVAILABLE, "it has stopped sending")
                yield replica
        except TimeoutError:
            message = f"it has been silent for {seconds} s"
            raise ControlError(grpc.StatusCode.UNAVAILABLE, message) from None
        except grpc.aio.AioRpcError as error:
            is_refusal = REFUSAL_TRAILER[0] in (error.trailing_metadata() or ())
            message = (
                f"{error.details()}" if is_refusal else f"no daemon answers ({error.details()})"
            )
            raise ControlError(error.code(), message) from None
        finally:
            call.cancel()


class Follower:
    """The last whole copy stays until the next is whole, so a promotion always has one."""

    def __init__(self, home: Path, source: pb.Source, tls: Tls | None, emit: Emit) -> None:
        self._home, self._source, self._tls, self._emit = home, source, tls, emit
        self.mirror = Mirror.open(home / MIRROR_FILE)
        self.problem, self.is_current = "", False
        #: On this machine's monotonic clock: the copy has all that had changed by then.
        self._as_of = time.monotonic_ns()
        self._clock = Clock(home)

    @property
    def lag(self) -> float:
        return (time.monotonic_ns() - self._as_of) / SECOND

    async def run(self, note: Callable[[pb.Replica, int], None]) -> None:
        """`note` is given each message that has a spec, and the seed of the NF's hashes."""
        while True:
            try:
                await self._follow(note)
            except (LateenError, OSError) as error:
                problem = f"cannot follow {self._source.address}: {error}"
                if not self.problem:
                    self._emit("standby_lost", problem, True)
                self.problem, self.is_current = problem, False
            await asyncio.sleep(_RETRIES)

    async def _follow(self, note: Callable[[pb.Replica, int], None]) -> None:
        copy, changed, delay = None, list[pb.Replica.File](), _Delay()
        async with aclosing(replicas(self._home.name, self._source, self._tls)) as stream:
            async for replica in stream:
                if replica.arena_size:
                    path = self._home / f"{MIRROR_FILE}.next"
                    copy, changed = Mirror.create(path, replica.arena_size, replica.description), []
                    self.is_current = False
                assert copy is not None
                if replica.description and not replica.arena_size:
                    copy.describe(replica.description)
                if replica.HasField("spec"):
                    note(replica, copy.state.description.seed)
                copy.apply(replica.runs, replica.content)
                changed += replica.files
                offset = delay.offset_for(replica.sent_ns)
                if replica.complete_as_of_ns:
                    self._complete(copy, changed)
                    self._as_of, changed = replica.complete_as_of_ns + offset, []

    def _complete(self, copy: Mirror, changed: list[pb.Replica.File]) -> None:
        """It does not yield, so a promotion finds the files and the mirror in step."""
        for file in (file for file in changed if is_replicated(file.name)):
            _change(self._home / file.name, file)
        if copy is not self.mirror:
            sent = {file.name for file in changed}
            for path in self._home.iterdir():
                if path.name == STATE_FILE or (is_replicated(path.name) and path.name not in sent):
                    path.unlink()
            # In two steps, because ext4 writes a file out before it lets it replace another.
            (self._home / MIRROR_FILE).unlink(missing_ok=True)
            copy.rename(self._home / MIRROR_FILE)
            self.mirror, self.problem, self.is_current = copy, "", True
            self._emit("standby_ready", f"it has a whole copy from {self._source.address}", False)
        self._clock.follow(copy.state.now)


class _Delay:
    """The quickest message so far shows how the sender's clock stands to this machine's."""

    _offset, _noted = float("inf"), 0

    def offset_for(self, sent: int) -> int:
        now = time.monotonic_ns()
        self._offset = min(self._offset + _DRIFT * (now - self._noted), now - sent)
        self._noted = now
        return int(self._offset)


def _change(path: Path, file: pb.Replica.File) -> None:
    if file.is_removed:
        path.unlink(missing_ok=True)
    elif file.offset == 0:
        files.replace(path, file.content)
    else:
        with path.open("r+b") as opened:
            os.pwrite(opened.fileno(), file.content, file.offset)
