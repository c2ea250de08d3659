"""Sending frames, a burst to a system call.

`sendmmsg` reads each frame where it lies, in the receive ring, and says what became of it. A
transmit ring would need a second copy, and stalls on a frame that the link refuses.
"""

from dataplane.native.arithmetic import add
from dataplane.native.intrinsics import load64, store64
from dataplane.native.marks import native
from dataplane.ports.forwarding.layout import BURST, LOOP, PORT
from dataplane.ports.forwarding.native.context import libc
from dataplane.ports.forwarding.native.fates import DONT_WAIT, count_sent, settle_queued
from dataplane.ports.kernel.layout import KERNEL, MESSAGE


@native
def flush(m: int, port: int) -> int:
    done, queued, number = 0, load64(port, PORT.queued), load64(port, PORT.number)
    while done < queued:
        first = m + KERNEL.messages + MESSAGE.size * (BURST * number + done)
        sender = load64(m, KERNEL.senders + 8 * number)
        sent = libc(m, LOOP.sendmmsg, sender, first, queued - done, DONT_WAIT, 0, 0)
        if sent <= 0:
            settle_queued(m, load64(port, PORT.copies), done, sent)
            done += 1
            continue
        for place in range(done, done + sent):
            add(port, PORT.sent_bytes, load64(port, PORT.parts + 16 * place + 8))
        add(port, PORT.sent, sent)
        add(m, LOOP.forwarded, sent)
        done += sent
    store64(port, PORT.queued, 0)
    store64(port, PORT.copies, 0)
    return 0


@native
def send(m: int, port: int, frame: int, size: int) -> int:
    flush(m, port)
    sender = load64(m, KERNEL.senders + 8 * load64(port, PORT.number))
    return count_sent(port, libc(m, LOOP.sendto, sender, frame, size, DONT_WAIT, 0, 0))
