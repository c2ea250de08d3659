"""The packet loop of DPDK ports.

Each worker polls a queue of each device. RSS knows nothing of the NF's keys, so a worker hands a
packet to the one that holds its state.
"""

import ctypes
import functools
import os
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, ClassVar

from dataplane.language.port_map import MAX_PORTS
from dataplane.native.library import Library
from dataplane.native.memory import Memory
from dataplane.ports.dpdk.addresses import DeviceName
from dataplane.ports.dpdk.device import Device
from dataplane.ports.dpdk.eal import Eal
from dataplane.ports.dpdk.layout import HANDOFF, SHIM, DpdkContext, Exit, Queue
from dataplane.ports.dpdk.port import DpdkPort
from dataplane.ports.dpdk.tap import Tap
from dataplane.ports.forwarding.loop import CompiledLoop, library_of
from dataplane.ports.forwarding.network import Network
from dataplane.ports.loop import Emit

_LINK_CHECKS = 0.05
_LINE = 64


@functools.cache
def library() -> Library:
    return library_of("the DPDK packet loop", f"{__package__}.native.driver")


class DpdkLoop(CompiledLoop):
    """Its threads start when it listens. Until then, the last version's read the devices."""

    ports: Sequence[DpdkPort]
    splits_state, structure = True, DpdkContext
    # A nap of 50 microseconds, and the waking from it, can outlast a device's queue.
    spin = 100_000_000
    _listening: ClassVar["DpdkLoop | None"] = None

    def __init__(
        self,
        ports: Sequence[DpdkPort],
        emit: Emit,
        packet_ins: int,
        *,
        is_routed: bool = False,
        workers: int = 1,
    ) -> None:
        super().__init__(ports, emit, packet_ins, is_routed=is_routed, workers=workers)
        self._use(library())
        self.set(is_polling=True)
        self._eal, self._taps = self._start_eal(), list[Tap]()
        self._cores = self._eal.cores_for(workers)
        self._handoffs = Memory(HANDOFF.size * workers * workers)
        self._locks, self._closing = Memory(_LINE * MAX_PORTS * workers), threading.Event()
        self._watcher = threading.Thread(target=self._watch_links, name="links", daemon=True)
        with ExitStack() as opened:
            self._open_devices(opened)
            for port in ports if is_routed else ():
                self._taps.append(Tap.acquire(port.role, port.device.mac))
                opened.callback(self._taps[-1].release)
            self._note_links(is_news=False)
            self.network = Network(self) if is_routed else None
            self._opened = opened.pop_all()

    @classmethod
    def prepare(cls) -> None:
        library()

    def listen(self, positions: dict[int, int]) -> None:
        if former := DpdkLoop._listening:
            former.end_threads()
        DpdkLoop._listening = self
        for number, port in enumerate(self.ports):
            port.device.start(self.workers)
            if not self.is_routed:
                self.set_port(number, mtu=port.device.mtu)
        self._queues = [self._wire_up(worker) for worker in range(self.workers)]
        self._note_links(is_news=False)
        self._start_threads()
        self._watcher.start()
        if self.network:
            self.network.attach()

    def pause(self) -> dict[int, int]:
        """Packets gather in the backlogs, which the next version reads."""
        words, step = self._handoffs.view.cast("Q"), HANDOFF.size // 8
        self._set_pausing(True)
        while words[HANDOFF.head // 8 :: step] != words[HANDOFF.tail // 8 :: step]:
            time.sleep(0.0002)
        super().pause()
        self._set_pausing(False)
        return {}

    def end_threads(self) -> None:
        self._closing.set()
        if self._watcher.is_alive():
            self._watcher.join()
        super().end_threads()

    def close(self) -> None:
        super().close()
        self._opened.close()

    def _start_eal(self) -> Eal:
        names = (DeviceName.of(port.address) for port in self.ports)
        return Eal.get(needs_cards=not all(name.is_virtual for name in names))

    def _open_devices(self, opened: ExitStack) -> None:
        for port in self.ports:
            port.device = device = Device.acquire(
                self._eal, DeviceName.of(port.address), self.workers
            )
            opened.callback(device.release)

    def _function(self, name: str) -> Any:
        """The C function for one of `SHIM`."""
        return getattr(self._eal.shim, f"lateen_{name}")

    def _set_pausing(self, is_pausing: bool) -> None:
        with self.held():
            for own in self._own:
                own.is_pausing = is_pausing

    def _wire_up(self, worker: int) -> "ctypes.Array[Queue]":
        own = self._own[worker]
        for name in SHIM:
            setattr(own, name, ctypes.cast(self._function(name), ctypes.c_void_p).value)
        own.handoffs, queues = self._handoffs.address, []
        for number, device in enumerate(port.device for port in self.ports):
            queue, tap = (
                worker % device.tx_queues,
                self._taps[number].descriptor if self._taps else -1,
            )
            lock = self._locks.address + _LINE * (MAX_PORTS * queue + number)
            is_shared = self.workers > device.tx_queues
            own.exits[number] = Exit(device.id, queue, lock * is_shared, device.pool, tap)
            # Devices with one queue each go to different workers.
            first = number if len(device.backlogs) < self.workers else 0
            queues += [
                Queue(number, device.id, place, backlog.address)
                for place, backlog in enumerate(device.backlogs)
                if (first + place) % self.workers == worker
            ]
        array = (Queue * len(queues))(*queues)
        own.loop.queues, own.loop.queue_count = ctypes.addressof(array), len(array)
        return array

    def _watch_links(self) -> None:
        while not self._closing.wait(_LINK_CHECKS):
            self._note_links(is_news=True)

    def _note_links(self, *, is_news: bool) -> None:
        for number, port in enumerate(self.ports):
            has_link = port.device.has_link
            for own in self._own:
                own.exits[number].has_link = has_link
            if self._taps:
                self._taps[number].set_carrier(has_link)
            else:
                self.note_link(number, "up" if has_link else "down", is_news=is_news)

    def _may_send(self, number: int) -> bool:
        """A virtual device refuses frames itself, and has its link sooner than a check sees it."""
        is_virtual = self.ports[number].device.is_virtual
        return super()._may_send(number) or (is_virtual and not self.is_routed)

    def _run(self, worker: int) -> None:
        if self._cores:
            os.sched_setaffinity(0, {self._cores[worker]})
        # For the pools' caches.
        self._eal.shim.rte_thread_register()
        super()._run(worker)
        self._eal.shim.rte_thread_unregister()
