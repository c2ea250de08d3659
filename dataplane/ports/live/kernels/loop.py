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
from dataplane.ports.live.kernels.panel import libc, port_at
from dataplane.ports.live.kernels.receiving import oldest_arrival, serve
from dataplane.ports.live.layout import PANEL, PORT

# Waking takes longer than this, so after a packet the loop looks for the next one for so long.
_SPIN_NANOSECONDS = 50_000
# How late an entry may expire while no packets come.
_SLEEP_MILLISECONDS = 100


@native
def run(m: int) -> None:
    busy_until = taken = 0
    while True:
        synchronise()
        ports = load64(m, PANEL.port_count) if load64(m, PANEL.is_forwarding) else 0
        now = _read_clock(m, CLOCK_MONOTONIC) + load64(m, PANEL.clock_offset)
        store64(m, PANEL.now, now)
        most = _review(m, ports, now, taken) if ports else 0
        taken = 0
        for number in range(ports):
            taken += serve(m, number, most)
        if taken:
            busy_until = now + _SPIN_NANOSECONDS
        if load64(m, PANEL.errand):
            _run_errand(m)
        elif now >= busy_until:
            if ports:
                call(load64(m, PANEL.advance), load64(m, PANEL.arena), now, 0, 0, 0, 0)
            _sleep(m, ports)


@native
def publish(m: int, errand: int) -> int:
    """For other threads. The loop must not see an errand before its arguments."""
    synchronise()
    store64(m, PANEL.errand, errand)
    return 0


@native
def hold(m: int, release: int) -> int:
    """An errand: say that no packet is under way, and wait."""
    _signal(m, load64(m, PANEL.done))
    while libc(m, PANEL.read, release, m + PANEL.scratch, 8, 0, 0, 0) < 0:
        pass
    return 0


@inline
def _read_clock(m: int, clock: int) -> int:
    libc(m, PANEL.clock_gettime, clock, m + PANEL.scratch, 0, 0, 0, 0)
    return load64(m, PANEL.scratch) * SECOND + load64(m, PANEL.scratch + 8)


@inline
def _review(m: int, ports: int, now: int, taken: int) -> int:
    """The longest wait is 0 only if no frame is waiting."""
    longest = 0
    for number in range(ports):
        arrival = oldest_arrival(port_at(m, number))
        if arrival:
            longest = larger(larger(longest, 1), _read_clock(m, CLOCK_REALTIME) - arrival)
    return call(load64(m, PANEL.review), load64(m, PANEL.arena), now, longest, taken, 0, 0)


@inline
def _run_errand(m: int) -> None:
    synchronise()
    a, function = m + PANEL.arguments, load64(m, PANEL.errand)
    call(
        function,
        load64(a, 0),
        load64(a, 8),
        load64(a, 16),
        load64(a, 24),
        load64(a, 32),
        load64(a, 40),
    )
    store64(m, PANEL.errand, 0)
    _signal(m, load64(m, PANEL.done))


@inline
def _signal(m: int, event: int) -> None:
    store64(m, PANEL.scratch, 1)
    libc(m, PANEL.write, event, m + PANEL.scratch, 8, 0, 0, 0)


@inline
def _sleep(m: int, ports: int) -> None:
    """Each `struct pollfd` is one word: the descriptor, the events wanted, and those that came."""
    polled, scratch = m + PANEL.polled, m + PANEL.scratch
    for place in range(ports + 1):
        socket = load64(port_at(m, place - 1), PORT.receiver) if place else load64(m, PANEL.wake)
        store32(polled, 8 * place, socket)
        store16(polled, 8 * place + 4, POLLIN)
    if libc(m, PANEL.poll, polled, ports + 1, _SLEEP_MILLISECONDS if ports else -1, 0, 0, 0) <= 0:
        return
    if load16(polled, 6):
        libc(m, PANEL.read, load64(m, PANEL.wake), scratch, 8, 0, 0, 0)
    for number in range(ports):
        if load16(polled, 8 * number + 14) & POLLERR:
            # A link went down. Until the error is read, `poll` would return at once.
            store32(scratch, 0, 4)
            socket = load64(port_at(m, number), PORT.receiver)
            libc(m, PANEL.getsockopt, socket, SOL_SOCKET, SO_ERROR, scratch + 8, scratch, 0)
