"""The NIC tier's program on a deployment's interfaces."""

import socket

from dataplane import LateenError
from dataplane.admission.control import AdmissionControl
from dataplane.admission.state import MAX_HOPS, Interface
from dataplane.bpf import tail_calls
from dataplane.bpf.attachment import Attachment
from dataplane.bpf.pins import Pins
from dataplane.ports.counts import Counts
from dataplane.ports.kernel import features
from dataplane.ports.kernel.loop import KernelLoop
from dataplane.targets.site import Site
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.xdp import hops, pinned, stats
from dataplane.targets.xdp.design import Design
from dataplane.targets.xdp.ports import PortPrograms
from dataplane.targets.xdp.tier import XdpTier


class AttachedTier(XdpTier):
    """Making it does all that can fail, and changes no packet's way."""

    is_pinned = True

    def __init__(self, design: Design, host: SoftEngine, site: Site, mode: str | None) -> None:
        super().__init__(design, host, site)
        assert site.home is not None and isinstance(site.loop, KernelLoop)
        self._home, self._loop, self._interfaces = site.home, site.loop, site.interfaces
        self._pins, name = (pins := Pins.of_home(site.home)), site.home.name
        pins.prepare()
        folder = pins.of_deployment(name)
        self.programs = PortPrograms(design, self.block, folder, is_routed=site.loop.is_routed)
        self.admission_memory = self.programs.admission_memory
        self._has_room_for_hops = True
        for interface in self._interfaces:
            pins.port_note(name, interface).mkdir(parents=True, exist_ok=True)
        is_native = features.can_redirect_natively(filter(_exists, self._interfaces))
        self.mode = mode or ("native" if is_native else "generic")
        is_doubtful = self.mode == "native" and not is_native
        try:
            self._attach()
        except LateenError:
            if mode or self.mode == "generic":
                raise
            self.mode = "generic"
            self._attach()
        self.warnings = design.warnings + self._doubts(is_doubtful)

    def _doubts(self, is_doubtful: bool) -> list[str]:
        found = [
            f"{name} strips VLAN tags before XDP sees them. If it gets tagged frames, run: "
            f"ethtool -K {name} rxvlan off"
            for name in self._interfaces
            if features.strips_vlan_tags(name) and features.driver_of(name) != "veth"
        ]
        if is_doubtful:
            found.append(
                "a port's driver does not say that it can send what native XDP redirects, so "
                "packets may vanish. A veth can once its peer has GRO on: ethtool -K PEER gro on"
            )
        return found

    def attach(self, admission: AdmissionControl) -> None:
        """One atomic step on each interface puts the program in place of the last version's."""
        self._loop.context.counts_before_gro = self.mode == "native"
        self._admission = admission
        self.resume()
        pinned.pin_program(self._home, self, self.programs.stats)
        self.programs.start_admission()
        for interface in self._interfaces:
            Attachment(self._pins, interface).tail_calls[tail_calls.LAST] = self.programs.program

    def counts(self) -> Counts:
        return stats.read(self.programs.stats, self.host.reasons, self._interfaces)

    def pause(self) -> None:
        """The next version shares the admission state, and must be the only one to write it."""
        super().pause()
        self._loop.network.keep_informed(None)

    def resume(self) -> None:
        super().resume()
        self._attach_again(even_in_another_mode=True)
        self._loop.network.keep_informed(self._follow)

    def _attach(self, *, even_in_another_mode: bool = True) -> None:
        for interface in filter(_exists, self._interfaces):
            attachment = Attachment(self._pins, interface)
            if even_in_another_mode or attachment.mode is None:
                attachment.attach(self.mode)

    def _attach_again(self, *, even_in_another_mode: bool) -> None:
        try:
            self._attach(even_in_another_mode=even_in_another_mode)
        except LateenError as error:
            self._loop.emit("link", f"a port's packets go to the host tier: {error}")

    def _follow(self) -> None:
        network, loop = self._loop.network, self._loop
        indexes, routes = network.indexes(), network.routes()
        interfaces = [
            Interface(indexes.get(number, 0), port.mtu * port.is_up, int.from_bytes(port.mac[:6]))
            for number, port in enumerate(loop.context.ports[: len(self._interfaces)])
        ]
        table = None if routes is None else hops.hop_table(routes, network.neighbours())
        fits = hops.publish(self._admission.state, interfaces, table)
        if self._has_room_for_hops and not fits:
            problem = f"routes and neighbours make over {MAX_HOPS:,} ranges of addresses"
            self._loop.emit("link", f"every packet goes to the host tier: {problem}")
        self._has_room_for_hops = fits
        # An interface that has come back has no program.
        self._attach_again(even_in_another_mode=False)


def _exists(interface: str) -> bool:
    return interface in (name for _, name in socket.if_nameindex())
