"""The threads that move packets, as Python sees them.

They run compiled code alone, and never take the GIL. Whatever else touches the NF's state is a
control request that the first runs while all are between two bursts.
"""

import ctypes
import os
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from socket import AF_INET, AF_INET6
from typing import Any, ClassVar

from dataplane.language.layout import round_up
from dataplane.native.library import Library, call_directly, libc_address
from dataplane.native.memory import Memory
from dataplane.ports import counts
from dataplane.ports.copies import spare_scale
from dataplane.ports.counts import Counts
from dataplane.ports.forwarding.layout import BURST, DRIVER, LARGE, LIBC, LOSSES, LoopContext
from dataplane.ports.forwarding.network import Network
from dataplane.ports.forwarding.port import CompiledPort
from dataplane.ports.loop import Emit, PacketLoop, Program
from dataplane.ports.port import LinkState

_NICENESS, _PR_SET_NAME = -10, 15


def library_of(title: str, driver: str) -> Library:
    """The loop, with the functions of `DRIVER` that this module has."""
    return Library(
        title,
        f"from {__package__}.native.loop import hold, publish, run, send_for\n"
        f"from {driver} import {', '.join(DRIVER)}\n"
        f"__all__ = {['hold', 'publish', 'run', 'send_for', *DRIVER]}",
    )


class CompiledLoop(PacketLoop):
    """A subclass fills in its own part of each worker's context, and starts the threads."""

    is_compiled = True
    ports: Sequence[CompiledPort]
    #: What the kernel knows of the ports, if it sees them.
    network: Network | None = None
    #: A structure whose first field is `loop`, a `LoopContext`.
    structure: ClassVar[Any]
    #: For how many nanoseconds after a packet it looks for the next one, rather than sleep.
    spin: ClassVar[int]

    def __init__(
        self,
        ports: Sequence[CompiledPort],
        emit: Emit,
        packet_ins: int,
        *,
        is_routed: bool = False,
        workers: int = 1,
    ) -> None:
        super().__init__(ports, emit, packet_ins, is_routed=is_routed)
        self.workers, stride = workers, round_up(ctypes.sizeof(self.structure), 4096)
        self._memory, self._buffers = Memory(stride * workers), Memory(6 * LARGE * workers)
        # A huge page's first use can take milliseconds, which no packet should wait for.
        self._memory.claim()
        self._buffers.claim()
        self._own = [
            self.structure.from_buffer(self._memory.view, stride * w) for w in range(workers)
        ]
        self.contexts: list[LoopContext] = [each.loop for each in self._own]
        self._one_request, self._threads = threading.Lock(), list[threading.Thread]()
        self._release, self._done = os.eventfd(0), os.eventfd(0)
        for port in ports if is_routed else ():
            port.route()
        self.set(first=self._memory.address, stride=stride, workers=workers, done=self._done)
        self.set(controller=packet_ins, port_count=len(ports), is_routed=is_routed)
        self.set(spin=self.spin, most=BURST, **{name: libc_address(name) for name in LIBC})
        for worker, context in enumerate(self.contexts):
            context.worker, context.wake = worker, os.eventfd(0)
            context.pieces = self._buffers.address + 6 * LARGE * worker
            context.spare = context.pieces + 2 * LARGE
        for number, port in enumerate(ports):
            raw = {family: sock.fileno() for family, sock in port.raw.items()}
            self.set_port(number, number=number, raw4=raw.get(AF_INET, -1))
            self.set_port(number, raw6=raw.get(AF_INET6, -1))
        for ingress, place in self.places.items():
            peer = self.port_map.peer_of(ingress)
            self.set_port(place, ingress=ingress, peer=place if peer is None else self.places[peer])
            for context in self.contexts:
                context.places[ingress] = place

    def set(self, **fields: Any) -> None:
        """In every worker's context."""
        for context in self.contexts:
            for name, value in fields.items():
                setattr(context, name, value)

    def set_port(self, number: int, /, **fields: Any) -> None:
        for context in self.contexts:
            for name, value in fields.items():
                if isinstance(value, bytes):
                    getattr(context.ports[number], name)[: len(value)] = value
                else:
                    setattr(context.ports[number], name, value)

    def note_link(self, number: int, state: LinkState, *, is_news: bool) -> None:
        port = self.ports[number]
        before, port.link = port.link, state
        self.set_port(number, is_up=self._may_send(number))
        if is_news and state != before:
            self.emit("link", f"{port.address} is {state}")

    def warnings(self, hosts: Collection[str]) -> list[str]:
        own = self.network.own_addresses.intersection(hosts) if self.network else ()
        return super().warnings(hosts) + [
            f"{host} is this host's own address, so packets for it go to the kernel, not the NF"
            for host in sorted(own)
        ]

    def start(self, programs: Sequence[Program], clock_offset: int) -> None:
        with self.held():
            if most := programs[0].most_copies:
                self._make_room_for_copies(most)
            for worker, context in enumerate(self.contexts):
                for name, value in programs[worker % len(programs)]._asdict().items():
                    setattr(context, name, value)
            is_shared = len(programs) < self.workers
            self.set(clock_offset=clock_offset, is_shared=is_shared, is_forwarding=True)
        self._wake()

    def show_packets_to(self, function: int, context: int) -> None:
        with self.held():
            self.set(observer=function, observer_context=context)

    def tap(self, function: int, contexts: Sequence[int]) -> None:
        with self.held():
            for context, own in zip(self.contexts, contexts, strict=True):
                context.tap, context.tap_context = function, own

    def pause(self) -> dict[int, int]:
        """Packets gather in the queues."""
        with self.held():
            self.set(is_forwarding=False)
            for context in (each for each in self.contexts if each.held_count):
                # Their last verdicts stand.
                for held in (each for each in context.held if each.length):
                    context.retries[held.reason] -= 1
                    held.length = 0
                context.packets += context.held_count
                context.held_count = 0
        return {}

    def retries(self) -> dict[int, int]:
        codes = enumerate(self.contexts[0].held_verdicts)
        return {code: sum(each.retries[n] for each in self.contexts) for n, code in codes if code}

    def resume(self) -> None:
        with self.held():
            self.set(is_forwarding=True)
        self._wake()

    def close(self) -> None:
        if self.network:
            self.network.close()
        self.end_threads()
        for descriptor in (self._release, self._done, *(each.wake for each in self.contexts)):
            os.close(descriptor)

    def end_threads(self) -> None:
        with self._one_request:
            self.set(is_closed=True)
            self._wake()
            while self._threads:
                self._threads.pop().join()

    def call(self, function: int, *arguments: int) -> None:
        with self._one_request:
            if not self._threads:
                call_directly(function, *arguments)
                return
            self._post(function, *arguments)
            os.eventfd_read(self._done)

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._one_request:
            if not self._threads:
                yield
                return
            self.contexts[0].is_held = True
            self._post(self._library.address("hold"), self._memory.address, self._release)
            os.eventfd_read(self._done)
            try:
                yield
            finally:
                os.eventfd_write(self._release, 1)
                self.contexts[0].is_held = False
                os.eventfd_read(self._done)

    def send(self, number: int, frames: list[bytes]) -> int:
        context, lost = self.contexts[0], 0
        for frame in frames:
            held = ctypes.create_string_buffer(frame)
            places = map(ctypes.addressof, (context, context.ports[number], held))
            outcome = ctypes.c_int64()
            self.call(
                self._library.address("send_for"), *places, len(frame), ctypes.addressof(outcome)
            )
            lost += outcome.value <= 0
        reason = self.refusal if self.ports[number].link == "up" else "link down"
        self._counts += counts.of_drops({reason: lost})
        self._counts[counts.FORWARDED] += len(frames) - lost
        return lost

    def counts(self) -> Counts:
        total = Counts(super().counts())
        missed = sum((port.missed() for port in self.ports), Counts())
        self._counts += missed
        total += missed
        for context in self.contexts:
            total += counts.of_drops(dict(zip(LOSSES, context.losses, strict=True)))
            for port, own in zip(self.ports, context.ports, strict=False):
                total += counts.of_port(port.address, (getattr(own, n) for n in counts.PORT_COUNTS))
            total[counts.PACKETS] += context.packets
            total[counts.FORWARDED] += context.forwarded
            self._set_copies_apart(context, total)
            total[counts.LOST_PACKET_INS] += context.unsent_to_controller
        return total

    def _make_room_for_copies(self, most: int) -> None:
        size = 2 * LARGE * spare_scale(most)
        self._spare = Memory(size * self.workers, is_sparse=True)
        for worker, context in enumerate(self.contexts):
            context.spare = self._spare.address + size * worker

    def _set_copies_apart(self, context: LoopContext, total: Counts) -> None:
        lost = dict(zip(LOSSES, context.lost_copies, strict=True))
        dropped = dict(zip(self.reasons, context.dropped_copies[1:], strict=False))
        total.subtract(counts.of_drops(lost))
        total.update(counts.of_copies(context.copies, lost) + counts.of_copies(0, dropped))
        total[counts.FORWARDED] -= context.copies - sum(lost.values()) - sum(dropped.values())

    def _may_send(self, number: int) -> bool:
        return self.ports[number].link == "up"

    def _use(self, library: Library) -> None:
        self._library, self._publish = library, library.function("publish", 2)
        self.set(**{name: library.address(name) for name in DRIVER})

    def _start_threads(self) -> None:
        with self._one_request:
            for worker in range(self.workers):
                name = f"packets-{worker}"
                thread = threading.Thread(target=self._run, args=(worker,), name=name, daemon=True)
                self._threads.append(thread)
                thread.start()

    def _post(self, function: int, *arguments: int) -> None:
        self.contexts[0].arguments[: len(arguments)] = arguments
        self._publish(self._memory.address, function)
        os.eventfd_write(self.contexts[0].wake, 1)

    def _wake(self) -> None:
        for context in self.contexts:
            os.eventfd_write(context.wake, 1)

    def _run(self, worker: int) -> None:
        ctypes.CDLL(None).prctl(_PR_SET_NAME, threading.current_thread().name.encode())
        # Packets go before compilers and requests, if this process may say so.
        with suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _NICENESS)
        # Each thread has its own `errno`.
        locate_errno = ctypes.CFUNCTYPE(ctypes.c_int64)(libc_address("__errno_location"))
        self.contexts[worker].errno = locate_errno()
        self._library.function("run", 1)(ctypes.addressof(self.contexts[worker]))
