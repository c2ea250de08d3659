"""The NIC tier's program on a deployment's interfaces."""

import socket
from pathlib import Path

from dataplane import LateenError
from dataplane.admission.control import AdmissionControl
from dataplane.admission.state import MAX_HOPS, Interface
from dataplane.bpf import tail_calls, tc_attachment
from dataplane.bpf.attachment import Attachment
from dataplane.bpf.pins import Pins
from dataplane.bpf.tc_attachment import TcAttachment
from dataplane.ports.counts import Counts
from dataplane.ports.kernel.loop import KernelLoop
from dataplane.targets.hops import hop_table
from dataplane.targets.site import Site
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.xdp import hops, modes, pinned, stats
from dataplane.targets.xdp.design import Design
from dataplane.targets.xdp.drivers import Xdp, abilities_of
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
        self._has_room_for_hops = True
        self._at_tc: dict[str, TcAttachment] = {}
        for interface in self._interfaces:
            pins.port_note(name, interface).mkdir(parents=True, exist_ok=True)
        present = list(filter(_exists, self._interfaces))
        hooked = (Attachment(pins, each).has_hooks for each in {*present} & {*pins.interfaces()})
        chosen = modes.choose(mode, present, self._load, has_hooks=any(hooked))
        self.admission_memory, self.mode_reason = self.programs.admission_memory, chosen.reason
        self.warnings = [*design.warnings, *chosen.warnings]

    def _load(self, mode: str) -> None:
        self.mode, folder = mode, self._pins.of_deployment(self._home.name)
        if mode == "tc":
            tc_attachment.check()
        is_routed, at_tc = self._loop.is_routed, mode == "tc"
        self.programs = PortPrograms(
            self.design, self.block, folder, is_routed=is_routed, at_tc=at_tc
        )
        for port in self._loop.ports if at_tc else ():
            self._at_tc[port.address] = TcAttachment(self._tc_pins(port.address), port.address)
            port.filter_with(self._at_tc[port.address].filter.descriptor)
        self._attach()

    def _tc_pins(self, interface: str) -> Path:
        return self._pins.port_note(self._home.name, interface)

    def attach(self, admission: AdmissionControl) -> None:
        """One atomic step on each interface puts the program in place of the last version's."""
        self._loop.set(counts_before_gro=self.mode == "native")
        self._admission = admission
        self.resume()
        pinned.pin_program(self._home, self, self.programs.stats)
        self.programs.start_admission()
        for interface in self._interfaces:
            at_xdp = Attachment(self._pins, interface)
            if self.mode == "tc":
                self._at_tc[interface].run(self.programs.program)
                at_xdp.vacate([tail_calls.LAST])
            else:
                at_xdp.tail_calls[tail_calls.LAST] = self.programs.program
                tc_attachment.detach(self._tc_pins(interface))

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
            if self.mode == "tc":
                self._at_tc[interface].attach()
                continue
            attachment = Attachment(self._pins, interface)
            if even_in_another_mode or attachment.mode is None:
                attachment.attach(self.mode)
            attachment.keep_vlan_tags()

    def _attach_again(self, *, even_in_another_mode: bool) -> None:
        try:
            self._attach(even_in_another_mode=even_in_another_mode)
        except LateenError as error:
            self._loop.emit("link", f"a port's packets go to the host tier: {error}")

    def _follow(self) -> None:
        network, loop = self._loop.network, self._loop
        indexes, routes = network.indexes(), network.routes()
        interfaces = [
            Interface(
                indexes.get(number, 0),
                port.mtu * port.is_up,
                int.from_bytes(port.mac[:6]),
                port.ingress,
                port.peer,
                self.mode != "native" or Xdp.NDO_XMIT_SG in abilities_of(self._interfaces[number]),
            )
            for number, port in enumerate(loop.contexts[0].ports[: len(self._interfaces)])
        ]
        table = None if routes is None else hop_table(routes, network.neighbours())
        fits = hops.publish(self._admission.state, interfaces, table)
        if self._has_room_for_hops and not fits:
            problem = f"routes and neighbours make over {MAX_HOPS:,} ranges of addresses"
            self._loop.emit("link", f"every packet goes to the host tier: {problem}")
        self._has_room_for_hops = fits
        # An interface that has come back has no program.
        self._attach_again(even_in_another_mode=False)


def _exists(interface: str) -> bool:
    return interface in (name for _, name in socket.if_nameindex())
