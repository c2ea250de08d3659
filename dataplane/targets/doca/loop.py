"""The packet loop of a switch's ports. It is DPDK's, on the switch manager's queues."""

import ctypes
from contextlib import ExitStack, suppress
from typing import Any, ClassVar

from pyroute2 import IPRoute, NetlinkError

from dataplane.errors import LateenError
from dataplane.native.library import call_directly
from dataplane.ports.dpdk import queues
from dataplane.ports.dpdk.eal import Eal
from dataplane.ports.dpdk.loop import DpdkLoop
from dataplane.ports.kernel.ethtool import has_link
from dataplane.targets.doca.structs import PORTS
from dataplane.targets.doca.switch import Switch, is_model_asked_for

_MOST_QUEUES, _ANY_NODE = 8, -1
#: Or the EAL would take the card's scalable functions.
_NO_AUXILIARY = "--allow", "auxiliary:"


class SwitchLoop(DpdkLoop):
    splits_state = False

    def _start_eal(self) -> Eal:
        if len(self.ports) != PORTS:
            raise LateenError(f"the doca target has two ports, not {len(self.ports)}")
        if is_model_asked_for():
            return Eal.get(needs_cards=False)
        return Eal.get(needs_cards=True, arguments=_NO_AUXILIARY)

    def _open_devices(self, opened: ExitStack) -> None:
        manager = _Manager.get(self._eal, [port.address for port in self.ports], self.workers)
        self.switch = manager.switch
        for port, share in zip(self.ports, manager.shares, strict=True):
            port.device = share

    def _function(self, name: str) -> Any:
        if name in ("receive", "transmit"):
            return self.switch.library[f"lateen_queues_{name}"]
        return super()._function(name)


class _Manager:
    """It lasts as long as the process, and so the switch's rules outlast each version."""

    _open: ClassVar["_Manager | None"] = None

    @classmethod
    def get(cls, eal: Eal, interfaces: list[str], workers: int) -> "_Manager":
        manager = cls._open = cls._open or cls(eal, interfaces, min(workers, _MOST_QUEUES))
        if manager.switch.interfaces != interfaces:
            raise LateenError(
                "DOCA Flow keeps the ports that it began with. To change one, or their order, "
                "remove the deployment and deploy it again."
            )
        return manager

    def __init__(self, eal: Eal, interfaces: list[str], count: int) -> None:
        self.switch = switch = Switch(interfaces, count)
        pool = eal.pool("switch", PORTS * queues.mbufs_for(count), _ANY_NODE)
        with eal.attempt("cannot start the switch's queues") as check:
            self.id = check(call_directly(switch.symbol("lateen_queues_prepare"), switch.address))
            # The uplink keeps the MTU that it has.
            eal.shim.rte_eth_dev_get_mtu(self.id, ctypes.byref(mtu := ctypes.c_uint16()))
            check(queues.start(eal, self.id, (PORTS * count,) * 2, mtu.value, pool))
        self.shares = [_Share(eal, self, place, pool) for place in range(PORTS)]


class _Share(queues.Queues):
    def __init__(self, eal: Eal, manager: _Manager, place: int, pool: int) -> None:
        super().__init__(eal, is_virtual=False)
        self.id, self.pool, self._manager = place, pool, manager.id
        self._interface, self.tx_queues = (
            manager.switch.interfaces[place],
            manager.switch.shared.queues,
        )
        self._add_backlogs(self.tx_queues)
        self.mtu, self.mac = 0, bytes(6)
        self.start(0)

    def start(self, workers: int) -> None:
        """Its queues are as many as the first version had workers."""
        # A virtual function's representor goes with it.
        with suppress(NetlinkError), IPRoute() as netlink:
            (link,) = netlink.link("get", ifname=self._interface)
            self.mtu = link.get_attr("IFLA_MTU")
            self.mac = bytes.fromhex(link.get_attr("IFLA_ADDRESS").replace(":", ""))

    @property
    def has_link(self) -> bool:
        return has_link(self._interface)

    def new_losses(self) -> list[int]:
        """The manager's are the first port's."""
        return [0, 0] if self.id else self._new_losses_of(self._manager)
