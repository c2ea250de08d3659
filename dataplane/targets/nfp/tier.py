"""The emulated card, under a soft engine whose program has probes."""

import ctypes
from functools import partial

from dataplane.compiler.anatomy import Anatomy
from dataplane.native.library import call_directly
from dataplane.planner.device import Device
from dataplane.planner.layout import Layout
from dataplane.ports.batch import Batch
from dataplane.targets.flagged import FlaggedShelf
from dataplane.targets.nfp import kernels, reading
from dataplane.targets.nfp.card import Card
from dataplane.targets.nfp.reading import Reading
from dataplane.targets.offloading import play_between_reviews
from dataplane.targets.soft import arena
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.soft.trace import EMULATOR
from dataplane.targets.tier import Caller, Manager

CACHE = " (cache)"
#: An event's time has 50 bits, which is some hours of the card's.
_LATEST = 1 << 48


class NfpTier:
    """The two tiers share one copy of the state, so there is nothing to keep in step."""

    settling = 0, 0

    def __init__(
        self, host: SoftEngine, anatomy: Anatomy, device: Device, layout: Layout, call: Caller
    ) -> None:
        self._host, self._library = host, kernels.library()
        self.card = card = Card(device, anatomy, layout, host)
        self._replay = self._library.function("replay", 4)
        self._drain = self._library.function("drain", 1)
        paths = {state: path for path, state in host.program.states.items()}
        self.shelves: list[FlaggedShelf] = []
        self._whole: list[tuple[int, ...]] = []
        for item, record in zip(anatomy.items, card.items, strict=True):
            for level in range(record.stores * item.is_table):
                store = card.stores[record.first_store + level]
                name = paths[item.state] + CACHE * (level < record.stores - 1)
                places = ctypes.addressof(record), ctypes.addressof(store)
                self.shelves.append(
                    FlaggedShelf(name, store, card.arrays, partial(_run, call, places))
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
        self._host.trace.observers[EMULATOR][:] = observer

    def mirror(self) -> None:
        pass

    def write_back(self) -> None:
        pass

    def replay(self, batch: Batch, manager: Manager) -> None:
        play = partial(self._replay, self.card.address)
        play_between_reviews(play, self.card.book, self._host, batch, manager)
        if self.card.book.now > _LATEST:
            self.read(restart=True)

    @property
    def completed(self) -> int:
        return int(self.card.book.completed)

    def drops(self) -> dict[str, int]:
        return {}

    def read(self, *, restart: bool = False) -> Reading | None:
        """While no packet is under way. It covers the packets since the last restart."""
        self._drain(self.card.address)
        found = reading.read(self.card)
        if restart:
            reading.restart(self.card)
        return found


def _run(call: Caller, places: tuple[int, ...], verb: str, *arguments: int) -> None:
    call(kernels.library().address(verb), *places, *arguments)
