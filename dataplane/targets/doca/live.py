"""The tier between a switch's live ports. It tells the driver of their links and routes."""

import ctypes
from collections.abc import Callable

import numpy as np

from dataplane.admission.control import AdmissionControl
from dataplane.admission.state import THIS_HOST
from dataplane.errors import LateenError
from dataplane.ports.counts import Counts, of_nic
from dataplane.ports.forwarding.routes import halves
from dataplane.targets.doca.loop import SwitchLoop
from dataplane.targets.doca.lowering.pipeline import Pipeline
from dataplane.targets.doca.structs import PORTS
from dataplane.targets.doca.tier import DocaTier
from dataplane.targets.hops import hop_table
from dataplane.targets.site import Site
from dataplane.targets.soft.engine import SoftEngine


class LiveTier(DocaTier):
    def __init__(
        self, pipeline: Pipeline, resolvers: ctypes.CDLL, host: SoftEngine, site: Site, entries: int
    ) -> None:
        if not isinstance(site.loop, SwitchLoop):
            raise LateenError(
                "the doca target's ports are its switch's. Give them without `KIND:`."
            )
        super().__init__(pipeline, resolvers, host, site, entries, site.loop.switch)
        self._loop, self._has_news = site.loop, False
        self._hops = np.zeros(0, np.uint64)

    def attach(self, admission: AdmissionControl) -> None:
        """By now the residency policy has said which of the last version's rules may stay."""
        self._for_all_rules("recheck")

    def resume(self) -> None:
        if network := self._loop.network:
            network.keep_informed(self._note_news)
        self._describe_ports()
        super().resume()

    def review(self, counts: Callable[[], Counts]) -> None:
        if self._has_news or [*self.shared.is_down] != self._links_down():
            before = [*self.shared.macs], self.shared.mtu
            self._describe_ports()
            if before != ([*self.shared.macs], self.shared.mtu):
                self.write_back()
                self.run("adopt", ctypes.addressof(self.shared))
            self._for_all_rules("recheck")
        super().review(counts)

    def counts(self) -> Counts:
        traffic = zip(self.switch.interfaces, map(list, self.shared.traffic), strict=True)
        return of_nic(traffic, self.drops())

    def _note_news(self) -> None:
        self._has_news = True

    def _links_down(self) -> list[int]:
        return [port.link != "up" for port in self._loop.ports]

    def _describe_ports(self) -> None:
        self._has_news, shared, network = False, self.shared, self._loop.network
        shared.is_down[:] = self._links_down()
        if network is None:
            return
        table = hop_table(network.routes() or (), network.neighbours())
        rows = [
            (*halves(start), hop.port == THIS_HOST, hop.port, hop.mtu, hop.mac)
            for start, hop in table.items()
        ]
        hops, ports = np.array(rows, np.uint64), self._loop.contexts[0].ports[:PORTS]
        with self._loop.held():
            shared.is_routed, shared.hops, shared.hop_count = True, hops.ctypes.data, len(rows)
            shared.macs[:] = [int.from_bytes(port.mac[:6]) for port in ports]
            shared.mtu = min(port.mtu for port in ports)
        self._hops = hops
