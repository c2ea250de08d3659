"""A runner, as the daemon sees it."""

import asyncio
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar, cast

from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.api.errors import ControlError
from controlplane.p4runtime import HEADER_LAYOUT, Header
from controlplane.runner import channel
from controlplane.runner.runner import Runner
from dataplane.ports.loop import Emit, ignore

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
#: A runner that takes longer to answer is stuck in its NF's Python, and is killed.
TIMEOUT, COMPILING_TIMEOUT = 120, 900
_COMPILING = (Runner.build, Runner.build_hook, Runner.compile, Runner.fill_cache, Runner.prepare)
#: After so many seconds in the NF's own Python, a status or an update waits no longer for it.
STUCK_AFTER = 5
_STARTING_THE_NF = (Runner.build, Runner.take_over)
# So that one NF's packet-ins cannot occupy the daemon: about 10,000 a second.
_PACKET_INS_AT_ONCE, _PACKET_IN_REST = 128, 0.01
_LONGEST_PACKET_IN = 1 + 0xFFFF


class Listeners(NamedTuple):
    """For what a runner sends unasked. The first three are named as in `channel`."""

    emit: Emit = ignore
    records: Callable[..., None] = lambda *_: None
    digests: Callable[[bytes, int], None] = lambda *_: None
    #: It is given a port's number, a frame, and a P4 program's header.
    packet_in: Callable[[int, bytes, Header | None], None] = lambda *_: None


class RunnerProcess:
    """It inherits the descriptors in `shared`. With a `host`, it is a thread of that process."""

    def __init__(
        self,
        shared: Sequence[int],
        listeners: Listeners,
        host: "RunnerProcess | None" = None,
    ) -> None:
        self._socket, requests = socket.socketpair()
        controller, packets = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._controller = controller
        with requests, packets:
            packets.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 22)
            own = requests.fileno(), packets.fileno()
            if host:
                socket.send_fds(host._controller, [b"\0"], own)
            self._process: subprocess.Popen[bytes] = host._process if host else _spawn(own, shared)
        self.listeners, self._is_leaving = listeners, False
        self._socket.setblocking(False)
        controller.setblocking(False)
        self.pid = self._process.pid
        self._loop = asyncio.get_running_loop()
        self._turn, self._is_sent = asyncio.Lock(), asyncio.Event()
        self._reply: asyncio.Future[tuple[str, Any]] = self._loop.create_future()
        self._starting_since: float | None = None
        self._killed_because: str | None = None
        self._relay = asyncio.create_task(self._relay_packet_ins(controller))
        #: Its result says how the process ended.
        self.ended = asyncio.create_task(self._listen(), context=Context())

    async def ask(
        self,
        method: Callable[Concatenate[Runner, Arguments], Result],
        *arguments: Arguments.args,
        **named: Arguments.kwargs,
    ) -> Result:
        """A request that is cancelled while it waits for its turn is never made."""
        await self._turn.acquire()
        exchange = asyncio.create_task(self._exchange(method, arguments, named))
        exchange.add_done_callback(lambda _: self._turn.release())
        kind, answer = await asyncio.shield(exchange)
        if kind == channel.ERROR:
            raise answer
        return cast(Result, answer)

    async def begin(
        self,
        method: Callable[Concatenate[Runner, Arguments], Result],
        *arguments: Arguments.args,
        **named: Arguments.kwargs,
    ) -> "asyncio.Task[Result]":
        """As `ask`, but it returns once the runner has the request, so that both can work."""
        self._is_sent.clear()
        asking = asyncio.create_task(self.ask(method, *arguments, **named))
        await self._is_sent.wait()
        return asking

    async def beside(self) -> "RunnerProcess":
        """Another runner in the same process."""
        if self.ended.done():
            raise ControlError(
                StatusCode.UNAVAILABLE, "the version that it was to replace has failed"
            )
        other = RunnerProcess([], self.listeners, self)
        await self.ask(Runner.start_another)
        return other

    async def leave(self) -> None:
        """End this runner, and not its process. One that does not finish is left behind."""
        self._is_leaving = True
        for part in (socket.SHUT_WR, socket.SHUT_RD):
            with suppress(OSError):
                self._socket.shutdown(part)
            await asyncio.wait([self.ended], timeout=STUCK_AFTER)

    @property
    def is_stuck(self) -> bool:
        """Whether the NF's own Python is taking long to start."""
        since = self._starting_since
        return since is not None and time.monotonic() - since > STUCK_AFTER

    def kill(self, because: str = "it was stopped") -> None:
        """With its process group, which holds the compiler's workers."""
        if self._process.returncode is None:
            self._killed_because = self._killed_because or because
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)

    async def _exchange(self, method: Callable[..., Any], *arguments: Any) -> tuple[str, Any]:
        self._reply = self._loop.create_future()
        timeout = COMPILING_TIMEOUT if method in _COMPILING else TIMEOUT
        because = f"it did not answer `{method.__name__}` within {timeout} seconds"
        watchdog = self._loop.call_later(timeout, self.kill, because)
        self._starting_since = time.monotonic() if method in _STARTING_THE_NF else None
        with suppress(OSError):
            await self._loop.sock_sendall(self._socket, channel.encode((method, *arguments)))
        self._is_sent.set()
        either: list[asyncio.Future[Any]] = [self._reply, self.ended]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        watchdog.cancel()
        self._starting_since = None
        if self._reply.done():
            return self._reply.result()
        message = f"the NF's process ended: {self.ended.result()}"
        return channel.ERROR, ControlError(StatusCode.UNAVAILABLE, message)

    async def _listen(self) -> str:
        # A child of the NF's own could keep the socket open after the runner has gone.
        exit_news = os.pidfd_open(self.pid)
        self._loop.add_reader(exit_news, self._socket.shutdown, socket.SHUT_RDWR)
        with suppress(EOFError, OSError):
            while True:
                (length,) = channel.LENGTH.unpack(await self._receive(channel.LENGTH.size))
                kind, *content = pickle.loads(await self._receive(length))
                if kind in (channel.REPLY, channel.ERROR):
                    self._reply.set_result((kind, *content))
                else:
                    getattr(self.listeners, kind)(*content)
        self._loop.remove_reader(exit_news)
        os.close(exit_news)
        because, code = self._killed_because, 0
        if not self._is_leaving:
            # The runner beside it may have reaped the process already.
            with suppress(ChildProcessError):
                await asyncio.to_thread(os.waitid, os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
            self.kill()
            code = self._process.wait()
        self._relay.cancel()
        self._socket.close()
        if code < 0:
            return because or f"it got the signal {signal.Signals(-code).name}"
        return f"it exited with status {code}"

    async def _receive(self, size: int) -> bytearray:
        content = bytearray(size)
        unfilled = memoryview(content)
        while unfilled:
            if not (count := await self._loop.sock_recv_into(self._socket, unfilled)):
                raise EOFError
            unfilled = unfilled[count:]
        return content

    async def _relay_packet_ins(self, controller: socket.socket) -> None:
        header: Header | None = None
        with controller:
            while True:
                for _ in range(_PACKET_INS_AT_ONCE):
                    if not (message := await self._loop.sock_recv(controller, _LONGEST_PACKET_IN)):
                        return
                    if message[0] == HEADER_LAYOUT:
                        header = json.loads(message[1:])
                    else:
                        self.listeners.packet_in(message[0], message[1:], header)
                await asyncio.sleep(_PACKET_IN_REST)


def _spawn(own: Sequence[int], shared: Sequence[int]) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "controlplane.runner", *map(str, (os.getpid(), *own))],
        pass_fds=(*own, *shared),
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,
        # Ctrl-C is for the daemon, which stops its runners in order.
        start_new_session=True,
    )


@asynccontextmanager
async def temporary_runner(function: pb.Function) -> AsyncIterator[RunnerProcess]:
    """One that has these files, and runs no packets."""
    process = RunnerProcess([], Listeners())
    with tempfile.TemporaryDirectory(prefix="lateen-") as scratch:
        try:
            await process.ask(Runner.unpack, function, Path(scratch))
            yield process
        finally:
            process.kill()
            await asyncio.shield(process.ended)
