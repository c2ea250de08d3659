"""A runner, as the daemon sees it."""

import asyncio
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
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.api.errors import ControlError
from controlplane.runner import channel
from controlplane.runner.runner import Runner
from dataplane.ports.loop import Emit, ignore

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
#: A runner that takes longer to answer is stuck in its NF's Python, and is killed.
TIMEOUT, COMPILING_TIMEOUT = 120, 900
_COMPILING = (Runner.build, Runner.build_hook, Runner.compile, Runner.prepare)
#: After so many seconds in the NF's own Python, a status or an update waits no longer for it.
STUCK_AFTER = 5
_STARTING_THE_NF = (Runner.build, Runner.take_over)
# So that one NF's packet-ins cannot occupy the daemon: about 10,000 a second.
_PACKET_INS_AT_ONCE, _PACKET_IN_REST = 128, 0.01
_LONGEST_PACKET_IN = 1 + 0xFFFF


class RunnerProcess:
    """It inherits the descriptors in `shared`. `packet_in` is given a port's number and a frame."""

    def __init__(
        self,
        shared: Sequence[int],
        emit: Emit,
        packet_in: Callable[[int, bytes], None],
    ) -> None:
        self._socket, requests = socket.socketpair()
        controller, packets = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with requests, packets:
            packets.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 22)
            own = requests.fileno(), packets.fileno()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "controlplane.runner", *map(str, (os.getpid(), *own))],
                pass_fds=(*own, *shared),
                stdin=subprocess.DEVNULL,
                stdout=sys.stderr,
                # Ctrl-C is for the daemon, which stops its runners in order.
                start_new_session=True,
            )
        self._socket.setblocking(False)
        controller.setblocking(False)
        self.pid = self._process.pid
        self._loop = asyncio.get_running_loop()
        self._turn = asyncio.Lock()
        self._reply: asyncio.Future[tuple[str, Any]] = self._loop.create_future()
        self._starting_since: float | None = None
        self._killed_because: str | None = None
        self._relay = asyncio.create_task(self._relay_packet_ins(controller, packet_in))
        #: Its result says how the process ended.
        self.ended = asyncio.create_task(self._listen(emit))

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
        either: list[asyncio.Future[Any]] = [self._reply, self.ended]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        watchdog.cancel()
        self._starting_since = None
        if self._reply.done():
            return self._reply.result()
        message = f"the NF's process ended: {self.ended.result()}"
        return channel.ERROR, ControlError(StatusCode.UNAVAILABLE, message)

    async def _listen(self, emit: Emit) -> str:
        # A child of the NF's own could keep the socket open after the runner has gone.
        exit_news = os.pidfd_open(self.pid)
        self._loop.add_reader(exit_news, self._socket.shutdown, socket.SHUT_RDWR)
        with suppress(EOFError, OSError):
            while True:
                (length,) = channel.LENGTH.unpack(await self._receive(channel.LENGTH.size))
                kind, *content = pickle.loads(await self._receive(length))
                if kind == channel.EVENT:
                    emit(*content)
                else:
                    self._reply.set_result((kind, *content))
        self._loop.remove_reader(exit_news)
        os.close(exit_news)
        because = self._killed_because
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

    async def _relay_packet_ins(
        self, controller: socket.socket, packet_in: Callable[[int, bytes], None]
    ) -> None:
        with controller:
            while True:
                for _ in range(_PACKET_INS_AT_ONCE):
                    if not (message := await self._loop.sock_recv(controller, _LONGEST_PACKET_IN)):
                        return
                    packet_in(message[0], message[1:])
                await asyncio.sleep(_PACKET_IN_REST)


@asynccontextmanager
async def temporary_runner(function: pb.Function) -> AsyncIterator[RunnerProcess]:
    """One that has these files, and runs no packets."""
    process = RunnerProcess([], ignore, lambda *_: None)
    with tempfile.TemporaryDirectory(prefix="lateen-") as scratch:
        try:
            await process.ask(Runner.unpack, function, Path(scratch))
            yield process
        finally:
            process.kill()
            await asyncio.shield(process.ended)
