"""Sending frames, a burst to a system call.

`sendmmsg` reads each frame where it lies, in the receive ring, and says what became of it. A
transmit ring would need a second copy, and stalls on a frame that the link refuses.
"""

from errno import EAGAIN, EHOSTUNREACH, EMSGSIZE, ENETDOWN, ENETUNREACH, ENOBUFS, ENODEV, ENXIO
from socket import MSG_DONTWAIT

from dataplane.native.arithmetic import add
from dataplane.native.intrinsics import load64, store64
from dataplane.native.marks import inline, native
from dataplane.ports.kernel.layout import (
    LINK_DOWN,
    LOOP,
    MESSAGE,
    NO_ROUTE,
    PORT,
    REFUSED,
    SEND_QUEUE_FULL,
    TOO_BIG,
)
from dataplane.ports.kernel.native.context import libc, lose

DONT_WAIT = int(MSG_DONTWAIT)


@inline
def enqueue(port: int, frame: int, size: int) -> None:
    queued = load64(port, PORT.queued)
    store64(port, PORT.parts + 16 * queued, frame)
    store64(port, PORT.parts + 16 * queued + 8, size)
    store64(port, PORT.queued, queued + 1)


@native
def flush(m: int, port: int) -> None:
    done, queued = 0, load64(port, PORT.queued)
    while done < queued:
        first = port + PORT.messages + MESSAGE.size * done
        sender = load64(port, PORT.sender)
        sent = libc(m, LOOP.sendmmsg, sender, first, queued - done, DONT_WAIT, 0, 0)
        if sent <= 0:
            settle(m, sent)
            done += 1
            continue
        for number in range(done, done + sent):
            add(port, PORT.sent_bytes, load64(port, PORT.parts + 16 * number + 8))
        add(port, PORT.sent, sent)
        add(m, LOOP.forwarded, sent)
        done += sent
    store64(port, PORT.queued, 0)


@native
def send_now(m: int, port: int, socket: int, data: int, size: int, to: int, to_size: int) -> int:
    """Send one packet, after those that are queued. Return its size, or minus an error number."""
    flush(m, port)
    result = libc(m, LOOP.sendto, load64(port, socket), data, size, DONT_WAIT, to, to_size)
    if result > 0:
        add(port, PORT.sent, 1)
        add(port, PORT.sent_bytes, size)
    return result


@native
def settle(m: int, result: int) -> None:
    """Count a packet by what sending it returned."""
    if result > 0:
        add(m, LOOP.forwarded, 1)
    elif -result in (EAGAIN, ENOBUFS):
        lose(m, SEND_QUEUE_FULL)
    elif -result in (ENETDOWN, ENXIO, ENODEV):
        lose(m, LINK_DOWN)
    elif -result in (ENETUNREACH, EHOSTUNREACH):
        lose(m, NO_ROUTE)
    else:
        lose(m, TOO_BIG if -result == EMSGSIZE else REFUSED)
