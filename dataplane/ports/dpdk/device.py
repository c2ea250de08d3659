"""A device that is open. It lasts while any version of the deployment uses it."""

import ctypes
from typing import ClassVar

from dataplane.errors import LateenError, UnsupportedError
from dataplane.native.structures import words
from dataplane.ports.dpdk.addresses import DeviceName
from dataplane.ports.dpdk.eal import Eal
from dataplane.ports.dpdk.layout import ENTRIES, ENTRY_SIZE, HEAD, MASK, TAIL
from dataplane.ports.dpdk.queues import Queues, mbufs_for, start

_ETHERNET_MTU, _JUMBO_MTU = 1500, 9000
#: A device without RSS that has no more queues than this was given them by its user.
_FEW_QUEUES = 32


class _Facts(ctypes.Structure):
    _fields_ = (
        *words("rx_queues tx_queues has_rss longest_mtu numa_node"),
        ("mac", ctypes.c_char * 8),
    )


class Device(Queues):
    _open: ClassVar[dict[str, "Device"]] = {}

    @classmethod
    def acquire(cls, eal: Eal, name: DeviceName, workers: int) -> "Device":
        if str(name) not in cls._open:
            if name.is_virtual and any(name.name == d.name.name for d in cls._open.values()):
                raise LateenError(
                    f"{name.name} is open with other arguments. Give this one another number."
                )
            cls._open[str(name)] = cls(eal, name, workers)
        device = cls._open[str(name)]
        device._users += 1
        return device

    def __init__(self, eal: Eal, name: DeviceName, workers: int) -> None:
        super().__init__(eal, is_virtual=name.is_virtual)
        self.name, self._facts, self._users = name, _Facts(), 0
        name.remove_stale_socket()
        with eal.attempt(f"cannot open {name.name}") as check:
            self.id = check(eal.shim.lateen_probe(str(name).encode(), ctypes.byref(self._facts)))
        self.mac = bytes(self._facts)[_Facts.mac.offset :][:6]
        try:
            self.start(workers)
        except LateenError:
            eal.shim.lateen_close(self.id)
            raise

    def start(self, workers: int) -> None:
        """With a queue for each worker, if it can. Only adding queues stops a device that runs."""
        facts = self._facts
        is_set = not facts.has_rss and facts.rx_queues <= _FEW_QUEUES
        rx_queues = facts.rx_queues if is_set else min(facts.rx_queues, workers)
        if self.tx_queues and rx_queues <= len(self.backlogs):
            return
        if self.tx_queues:
            self._eal.shim.rte_eth_dev_stop(self.id)
        self.tx_queues = min(facts.tx_queues, max(rx_queues, 1))
        self.pool = self._eal.pool(self.name.name, mbufs_for(rx_queues), facts.numa_node)
        self.mtu = max(min(facts.longest_mtu, _JUMBO_MTU), _ETHERNET_MTU)
        try:
            self._configure(rx_queues)
        except UnsupportedError:
            # It may be unable to spread a jumbo frame over several mbufs.
            self.mtu = _ETHERNET_MTU
            self._configure(rx_queues)
        self._add_backlogs(rx_queues)

    @property
    def has_link(self) -> bool:
        return bool(self._eal.shim.lateen_has_link(self.id))

    def new_losses(self) -> list[int]:
        return self._new_losses_of(self.id)

    def release(self) -> None:
        self._users -= 1
        if self._users:
            return
        del self._open[str(self.name)]
        self._eal.shim.lateen_close(self.id)
        for backlog in self.backlogs:
            own = backlog.view.cast("Q")
            for position in range(own[HEAD // 8], own[TAIL // 8]):
                entry = backlog.address + ENTRIES + ENTRY_SIZE * (position & own[MASK // 8])
                self._eal.shim.lateen_free(ctypes.c_int64(entry), ctypes.c_int64(1))

    def _configure(self, rx_queues: int) -> None:
        with self._eal.attempt(f"cannot start {self.name.name}") as check:
            check(start(self._eal, self.id, (rx_queues, self.tx_queues), self.mtu, self.pool))
