"""A port's queues, as the packet loop needs them."""

import ctypes

from dataplane.native.memory import Memory
from dataplane.ports.dpdk.eal import Eal
from dataplane.ports.dpdk.layout import ENTRIES, ENTRY_SIZE, MASK

_RX_DESCRIPTORS, _TX_DESCRIPTORS = 2048, 1024
#: The packets that a port's backlogs hold together, and the least for each.
BACKLOG, _LEAST_BACKLOG = 1 << 16, 1 << 13
#: The mbufs that a queue needs besides: for descriptors, caches and other workers.
_IN_FLIGHT = 1 << 13


class Queues:
    """Those of a whole device, or a switch port's share of one."""

    #: What the loop's `receive` and `transmit` know it by.
    id: int
    mac: bytes
    mtu: int
    pool: int

    def __init__(self, eal: Eal, *, is_virtual: bool) -> None:
        self._eal, self.is_virtual, self.tx_queues = eal, is_virtual, 0
        #: One for each receive queue.
        self.backlogs: list[Memory] = []
        self._losses = (ctypes.c_uint64 * 2)()

    def start(self, workers: int) -> None:
        raise NotImplementedError

    @property
    def has_link(self) -> bool:
        raise NotImplementedError

    def new_losses(self) -> list[int]:
        """Since this was last asked: the packets that found no room, and the damaged ones."""
        raise NotImplementedError

    def _new_losses_of(self, device: int) -> list[int]:
        before = list(self._losses)
        self._eal.shim.lateen_losses(device, self._losses)
        return [max(now - then, 0) for now, then in zip(self._losses, before, strict=True)]

    def _add_backlogs(self, rx_queues: int) -> None:
        while len(self.backlogs) < rx_queues:
            self.backlogs.append(Memory(ENTRIES + ENTRY_SIZE * _room_for(rx_queues)))
            self.backlogs[-1].view.cast("Q")[MASK // 8] = _room_for(rx_queues) - 1


def start(eal: Eal, device: int, queues: tuple[int, int], mtu: int, pool: int) -> int:
    """With so many queues to receive, and to send. An error is below 0."""
    sizes = _RX_DESCRIPTORS, _TX_DESCRIPTORS
    return int(eal.shim.lateen_start(device, *queues, mtu, ctypes.c_int64(pool), *sizes))


def mbufs_for(rx_queues: int) -> int:
    return rx_queues * (_room_for(rx_queues) + _IN_FLIGHT) + _IN_FLIGHT


def _room_for(rx_queues: int) -> int:
    return max(BACKLOG >> max(rx_queues - 1, 0).bit_length(), _LEAST_BACKLOG)
