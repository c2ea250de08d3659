"""What the programs on a deployment's ports have counted."""

from typing import NamedTuple

from dataplane.bpf.maps import PerCpu
from dataplane.ports.live.layout import MAX_PORTS
from dataplane.targets.gate.gate import REASONS
from dataplane.targets.xdp import stations


class NicCounts(NamedTuple):
    #: For each port: packets and bytes received, and then sent.
    ports: list[list[int]]
    drops: dict[str, int]

    @classmethod
    def read(cls, tally: PerCpu, reasons: list[str]) -> "NicCounts":
        words, ports = tally.totals(), [[0] * 4 for _ in range(MAX_PORTS + 1)]
        for way in range(stations.WAYS):
            port, origin = divmod(way, MAX_PORTS)
            for field, count in enumerate(words[2 * way : 2 * way + 2]):
                ports[origin][field] += count
                ports[port][2 + field] += count
        drops = dict(zip(reasons, words[stations.VERDICTS // 8 + 1 :], strict=False))
        for reason, count in zip(REASONS, words[stations.SHED // 8 :], strict=False):
            drops[reason] = drops.get(reason, 0) + count
        return cls(ports[:MAX_PORTS], drops)

    @property
    def forwarded(self) -> int:
        return sum(sent for _, _, sent, _ in self.ports)
