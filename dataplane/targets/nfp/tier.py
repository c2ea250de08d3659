"""The emulated card, under a soft engine whose program has probes."""

import ctypes
from collections.abc import Callable
from functools import partial

from dataplane.compiler.footprint import Footprint
from dataplane.native.library import Caller, call_directly
from dataplane.planner.device import Device
from dataplane.planner.drift import FEWEST_PACKETS
from dataplane.planner.layout import Layout
from dataplane.ports.batch import Batch
from dataplane.ports.counts import ON_NIC, Counts
from dataplane.state import arena
from dataplane.state.trace import EMULATOR
from dataplane.targets.flagged import FlaggedTable
from dataplane.targets.nfp import kernels, reading
from dataplane.targets.nfp.card import Card
from dataplane.targets.nic import play_between_reviews
from dataplane.targets.site import Site
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.tier import Reading, Tier

CACHE = " (cache)"
#: An event's time has 50 bits, which is some hours of the card's.
_LATEST = 1 << 48


class NfpTier(Tier):
    """The two tiers share one copy of the state, so there is nothing to keep in step."""

    host: SoftEngine

    def __init__(
        self, host: SoftEngine, site: Site, footprint: Footprint, device: Device, layout: Layout
    ) -> None:
        super().__init__(host, site)
        self._library, self._completed_before = kernels.library(), 0
        self._replay = self._library.function("replay", 4)
        self._drain = self._library.function("drain", 1)
        self._last: Reading | None = None
        self._build(footprint, device, layout)

    def _build(self, footprint: Footprint, device: Device, layout: Layout) -> None:
        host, call = self.host, self.site.loop.call
        self.card = card = Card(device, footprint, layout, host)
        paths = {state: path for path, state in host.program.states.items()}
        self.offload_tables: list[FlaggedTable] = []
        self._whole: list[tuple[int, ...]] = []
        for item, record in zip(footprint.items, card.items, strict=True):
            for level in range(record.stores * item.is_table):
                store = card.stores[record.first_store + level]
                name = paths[item.state] + CACHE * (level < record.stores - 1)
                places = ctypes.addressof(record), ctypes.addressof(store)
                self.offload_tables.append(
                    FlaggedTable(name, store, card.arrays, partial(_run, call, places))
                )
                self._whole += [places] * store.is_whole

    def begin(self) -> None:
        """It takes the place of any other card. No packet may be under way, or come meanwhile."""
        for places in self._whole:
            _run(call_directly, places, "survey")
        for item in self.card.items:
            if item.header:
                watcher = (ctypes.c_int64 * 2).from_address(item.header + arena.WATCHER)
                watcher[:] = [self._library.address("watch"), ctypes.addressof(item)]
        observer = self._library.address("observe"), self.card.address
        self.host.trace.observers[EMULATOR][:] = observer

    def process(self, batch: Batch) -> None:
        play = partial(self._replay, self.card.address)
        play_between_reviews(play, self.card.shared, self.host, batch, self.manager)
        if self.card.shared.now > _LATEST:
            self.read(restart=True)

    def counts(self) -> Counts:
        return Counts({ON_NIC: self._completed_before + self.card.shared.completed})

    def review(self, counts: Callable[[], Counts]) -> None:
        if self.card.shared.counts.packets >= FEWEST_PACKETS:
            with self.site.loop.held():
                self._last = self.read(restart=True)
            assert self._last is not None
            self.drift.see(self._last.signs)

    def reading(self) -> Reading | None:
        with self.site.loop.held():
            return self._last or self.read()

    def read(self, *, restart: bool = False) -> Reading | None:
        """While no packet is under way. It covers the packets since the last restart."""
        self._drain(self.card.address)
        found = reading.read(self.card)
        if restart:
            reading.restart(self.card)
        return found


def _run(call: Caller, places: tuple[int, ...], verb: str, *arguments: int) -> None:
    call(kernels.library().address(verb), *places, *arguments)
