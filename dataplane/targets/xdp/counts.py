"""What the programs on a deployment's ports have counted."""

from typing import NamedTuple

from dataplane.bpf.maps import PerCpu
from dataplane.targets.gate.gate import REASONS
from dataplane.targets.xdp import stations


class NicCounts(NamedTuple):
    #: For each port: packets and bytes received, and then sent.
    ports: list[list[int]]
    drops: dict[str, int]

    @classmethod
    def read(cls, tally: PerCpu, reasons: list[str]) -> "NicCounts":
        words, step = tally.totals(), stations.PORT_SIZE // 8
        ports = [words[first : first + step] for first in range(0, stations.SHED // 8, step)]
        drops = dict(zip(reasons, words[stations.VERDICTS // 8 + 1 :], strict=False))
        for reason, count in zip(REASONS, words[stations.SHED // 8 :], strict=False):
            drops[reason] = drops.get(reason, 0) + count
        return cls(ports, drops)

    @property
    def forwarded(self) -> int:
        return sum(port[stations.SENT // 8] for port in self.ports)
