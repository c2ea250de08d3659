"""A device that DPDK drives, as a port."""

from typing import TYPE_CHECKING

from dataplane.ports.counts import Counts
from dataplane.ports.dpdk import toolchain
from dataplane.ports.dpdk.addresses import DeviceName
from dataplane.ports.forwarding.layout import LOSSES, RECEIVE_ERROR, RECEIVE_QUEUE_FULL
from dataplane.ports.forwarding.port import CompiledPort, as_missed
from dataplane.ports.loop import PacketLoop

if TYPE_CHECKING:
    from dataplane.ports.dpdk.queues import Queues


class DpdkPort(CompiledPort):
    is_process_bound = True
    #: The loop opens it.
    device: "Queues"

    @classmethod
    def check(cls, address: str, *, is_routed: bool) -> None:
        DeviceName.of(address).check()
        toolchain.version()

    @classmethod
    def interface_for(cls, role: str, address: str, *, is_routed: bool) -> str | None:
        return role if is_routed else None

    @classmethod
    def forget(cls, role: str, address: str, *, keeps_interface: bool) -> None:
        from dataplane.ports.dpdk import tap

        DeviceName.of(address).remove_stale_socket()
        if not keeps_interface:
            tap.remove(role)

    @classmethod
    def loop(cls) -> type[PacketLoop]:
        from dataplane.ports.dpdk.loop import DpdkLoop

        return DpdkLoop

    def missed(self) -> Counts:
        reasons = LOSSES[RECEIVE_QUEUE_FULL], LOSSES[RECEIVE_ERROR]
        return as_missed(dict(zip(reasons, self.device.new_losses(), strict=True)))
