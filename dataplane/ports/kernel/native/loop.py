"""The loop that runs for as long as a deployment does."""

from select import POLLERR, POLLIN
from socket import SO_ERROR, SOL_SOCKET
from time import CLOCK_MONOTONIC, CLOCK_REALTIME

from dataplane.language.bits import SECOND
from dataplane.native.arithmetic import larger
from dataplane.native.intrinsics import (
    call,
    load16,
    load64,
    store16,
    store32,
    store64,
    synchronise,
)
from dataplane.native.marks import inline, native
from dataplane.ports.kernel.layout import LOOP, PORT
from dataplane.ports.kernel.native.context import libc, port_at
from dataplane.ports.kernel.native.receiving import newest_arrival, oldest_arrival, serve

# Waking takes longer than this, so after a packet the loop looks for the next one for so long.
_SPIN_NANOSECONDS = 50_000
# A queue that no frame has joined for so long is draining, however old its frames grow.
_SILENCE = SECOND // 100
# How late an entry may expire while no packets come.
_SLEEP_MILLISECONDS = 100


@native
def run(m: int) -> None:
    busy_until = taken = 0
    while True:
        synchronise()
        ports = load64(m, LOOP.port_count) if load64(m, LOOP.is_forwarding) else 0
        now = _read_clock(m, CLOCK_MONOTONIC) + load64(m, LOOP.clock_offset)
        store64(m, LOOP.now, now)
        most = _review(m, ports, now, taken) if ports else 0
        taken = 0
        for number in range(ports):
            taken += serve(m, number, most)
        if taken:
            busy_until = now + _SPIN_NANOSECONDS
        if load64(m, LOOP.request):
            _run_request(m)
        elif now >= busy_until:
            if ports:
                call(load64(m, LOOP.advance), load64(m, LOOP.arena), now, 0, 0, 0, 0)
            _sleep(m, ports)


@native
def publish(m: int, request: int) -> int:
    """For other threads. The loop must not see a control request before its arguments."""
    synchronise()
    store64(m, LOOP.request, request)
    return 0


@native
def hold(m: int, release: int) -> int:
    """A control request: say that no packet is under way, and wait."""
    _signal(m, load64(m, LOOP.done))
    while libc(m, LOOP.read, release, m + LOOP.scratch, 8, 0, 0, 0) < 0:
        pass
    return 0


@inline
def _read_clock(m: int, clock: int) -> int:
    libc(m, LOOP.clock_gettime, clock, m + LOOP.scratch, 0, 0, 0, 0)
    return load64(m, LOOP.scratch) * SECOND + load64(m, LOOP.scratch + 8)


@inline
def _review(m: int, ports: int, now: int, taken: int) -> int:
    """The longest wait is 0 only if no frame is waiting."""
    longest = 0
    for number in range(ports):
        arrival = oldest_arrival(port_at(m, number))
        if arrival:
            longest = larger(larger(longest, 1), _read_clock(m, CLOCK_REALTIME) - arrival)
    is_draining = 0
    if longest > _SILENCE:
        newest = 0
        for number in range(ports):
            newest = larger(newest, newest_arrival(port_at(m, number)))
        if _read_clock(m, CLOCK_REALTIME) - newest > _SILENCE:
            is_draining = 1
    return call(load64(m, LOOP.review), load64(m, LOOP.arena), now, longest, taken, is_draining, 0)


@inline
def _run_request(m: int) -> None:
    synchronise()
    a, function = m + LOOP.arguments, load64(m, LOOP.request)
    call(
        function,
        load64(a, 0),
        load64(a, 8),
        load64(a, 16),
        load64(a, 24),
        load64(a, 32),
        load64(a, 40),
    )
    store64(m, LOOP.request, 0)
    _signal(m, load64(m, LOOP.done))


@inline
def _signal(m: int, event: int) -> None:
    store64(m, LOOP.scratch, 1)
    libc(m, LOOP.write, event, m + LOOP.scratch, 8, 0, 0, 0)


@inline
def _sleep(m: int, ports: int) -> None:
    """Each `struct pollfd` is one word: the descriptor, the events wanted, and those that came."""
    polled, scratch = m + LOOP.polled, m + LOOP.scratch
    for place in range(ports + 1):
        socket = load64(port_at(m, place - 1), PORT.receiver) if place else load64(m, LOOP.wake)
        store32(polled, 8 * place, socket)
        store16(polled, 8 * place + 4, POLLIN)
    if libc(m, LOOP.poll, polled, ports + 1, _SLEEP_MILLISECONDS if ports else -1, 0, 0, 0) <= 0:
        return
    if load16(polled, 6):
        libc(m, LOOP.read, load64(m, LOOP.wake), scratch, 8, 0, 0, 0)
    for number in range(ports):
        if load16(polled, 8 * number + 14) & POLLERR:
            # A link went down. Until the error is read, `poll` would return at once.
            store32(scratch, 0, 4)
            socket = load64(port_at(m, number), PORT.receiver)
            libc(m, LOOP.getsockopt, socket, SOL_SOCKET, SO_ERROR, scratch + 8, scratch, 0)
