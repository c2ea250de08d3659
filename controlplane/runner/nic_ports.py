"""A NIC tier's program on a deployment's interfaces."""

import socket
from collections.abc import Callable
from pathlib import Path

from controlplane.api import control_pb2 as pb
from dataplane import LateenError
from dataplane.bpf.maps import Block
from dataplane.ports.live import features
from dataplane.ports.live.network import Network
from dataplane.ports.live.pump import Pump
from dataplane.targets.gate.lobby import MAX_HOPS, Interface
from dataplane.targets.xdp import hops, legacy, stations
from dataplane.targets.xdp.attachment import Attachment
from dataplane.targets.xdp.design import Design
from dataplane.targets.xdp.pins import Pins
from dataplane.targets.xdp.ports import PortPrograms


class NicPorts:
    """Making it does all that can fail, and changes no packet's way."""

    def __init__(
        self,
        design: Design,
        block: Block,
        spec: pb.Spec,
        pins: Pins,
        name: str,
        tell: Callable[[str, str], None],
    ) -> None:
        pins.prepare()
        self._design, self._block, self._pins, self._tell = design, block, pins, tell
        self._folder = pins.of_deployment(name)
        self._interfaces = [port.interface for port in spec.wiring.ports]
        self.programs = PortPrograms(design, block, self._folder, is_routed=spec.wiring.routed)
        self._has_room_for_hops = True
        for interface in self._interfaces:
            pins.port_note(name, interface).mkdir(parents=True, exist_ok=True)
        is_native = features.can_redirect_natively(filter(_exists, self._interfaces))
        self.mode = spec.xdp_mode or ("native" if is_native else "generic")
        self._is_doubtful = self.mode == "native" and not is_native
        try:
            self._attach()
        except LateenError:
            if spec.xdp_mode or self.mode == "generic":
                raise
            self.mode = "generic"
            self._attach()

    def warnings(self) -> list[str]:
        found = [
            f"{name} strips VLAN tags before XDP sees them. If it gets tagged frames, run: "
            f"ethtool -K {name} rxvlan off"
            for name in self._interfaces
            if features.strips_vlan_tags(name) and features.driver_of(name) != "veth"
        ]
        if self._is_doubtful:
            found.append(
                "a port's driver does not say that it can send what native XDP redirects, so "
                "packets may vanish. A veth can once its peer has GRO on: ethtool -K PEER gro on"
            )
        return found

    def take_over(self, network: Network, pump: Pump, state_file: Path) -> None:
        """One atomic step on each interface puts the program in place of the last version's."""
        pump.panel.counts_before_gro = self.mode == "native"
        self._network, self._pump = network, pump
        self.resume()
        design, tally = self._design, self.programs.tally
        legacy.bequeath(self._folder, design, self._block, tally, state_file, self._interfaces)
        self.programs.open_gate()
        for interface in self._interfaces:
            Attachment(self._pins, interface).stations[stations.LAST] = self.programs.program

    def pause(self) -> None:
        """The next version shares the lobby, and must be the only one to write it."""
        self._network.keep_informed(None)

    def resume(self) -> None:
        self._attach_again(even_in_another_mode=True)
        self._network.keep_informed(self._follow)

    def _attach(self, *, even_in_another_mode: bool = True) -> None:
        for interface in filter(_exists, self._interfaces):
            attachment = Attachment(self._pins, interface)
            if even_in_another_mode or attachment.mode is None:
                attachment.attach(self.mode)

    def _attach_again(self, *, even_in_another_mode: bool) -> None:
        try:
            self._attach(even_in_another_mode=even_in_another_mode)
        except LateenError as error:
            self._tell("link", f"a port's packets go to the host tier: {error}")

    def _follow(self) -> None:
        network, pump = self._network, self._pump
        indexes, routes = network.indexes(), network.routes()
        interfaces = [
            Interface(indexes.get(number, 0), port.mtu * port.is_up, int.from_bytes(port.mac[:6]))
            for number, port in enumerate(pump.panel.ports[: len(self._interfaces)])
        ]
        table = None if routes is None else hops.hop_table(routes, network.neighbours())
        fits = hops.publish(self.programs.doorkeeper.lobby, interfaces, table)
        if self._has_room_for_hops and not fits:
            problem = f"routes and neighbours make over {MAX_HOPS:,} ranges of addresses"
            self._tell("link", f"every packet goes to the host tier: {problem}")
        self._has_room_for_hops = fits
        # An interface that has come back has no program.
        self._attach_again(even_in_another_mode=False)


def _exists(interface: str) -> bool:
    return interface in (name for _, name in socket.if_nameindex())
