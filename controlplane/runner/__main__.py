"""Arguments: the daemon's process id, and the descriptors of its two sockets."""

import ctypes
import gc
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from grpc import StatusCode

from controlplane.api.errors import ControlError, FilesWantedError, code_of
from controlplane.runner import channel
from controlplane.runner.runner import Runner
from dataplane import LateenError

_PR_SET_PDEATHSIG, _CLONE_FS = 1, 0x200
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
#: The threads of later versions, in order.
_others: list[threading.Thread] = []


def main(daemon: int, requests: int, controller: int) -> None:
    # Its successor must find the state file at rest.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != daemon:
        return
    gc.set_threshold(200_000)
    # Otherwise each large request's buffers are mapped, faulted in and unmapped anew.
    for limit in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
        ctypes.CDLL(None).mallopt(limit, 16 << 20)
    _serve(requests, controller)
    while _others:
        gc.collect()
        _others.pop(0).join()


def _start_another(requests: int, controller: int) -> None:
    """For the next version, if this one's ports cannot leave the process."""

    def serve() -> None:
        # A current folder of its own.
        ctypes.CDLL(None).unshare(_CLONE_FS)
        try:
            _serve(requests, controller)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        gc.collect()

    _others.append(threading.Thread(target=serve, name="runner", daemon=True))
    _others[-1].start()


def _serve(requests: int, controller: int) -> None:
    connection, sending = socket.socket(fileno=requests), threading.Lock()
    connection.set_inheritable(False)
    connection.setblocking(True)

    def send(*message: Any) -> None:
        with sending, suppress(OSError):
            connection.sendall(channel.encode(message))

    def emit(kind: str, message: str, is_warning: bool = False) -> None:
        send(channel.EVENT, str(kind), str(message), is_warning)

    runner = Runner(emit, send, controller, _start_another)
    # A daemon that is killed resets the connection a moment before the signal for that comes.
    with connection, connection.makefile("rb") as incoming, suppress(ConnectionError):
        while True:
            runner.work_until_readable(requests)
            if not (head := incoming.read(channel.LENGTH.size)):
                break
            method, arguments, named = pickle.loads(incoming.read(*channel.LENGTH.unpack(head)))
            send(*_answer(partial(method, runner, *arguments, **named)))
        if _others or threading.current_thread() is not threading.main_thread():
            runner.close()


def _answer(call: Callable[[], Any]) -> tuple[str, Any]:
    try:
        return channel.REPLY, call()
    except FilesWantedError as error:
        return channel.ERROR, error
    except LateenError as error:
        return channel.ERROR, ControlError(code_of(error), str(error))
    except OSError as error:
        return channel.ERROR, ControlError.of_system(error)
    except Exception as error:
        traceback.print_exc()
        return channel.ERROR, ControlError(StatusCode.INTERNAL, f"a fault in Lateen: {error!r}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
    # The packet loop is still running, on memory that Python's own exit would free.
    os._exit(0)
