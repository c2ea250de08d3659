"""The map in which the programs on a deployment's ports count, each CPU by itself."""

from collections import Counter
from collections.abc import Sequence

from dataplane.admission.program import REASONS
from dataplane.bpf.maps import PerCpu
from dataplane.ports import counts
from dataplane.ports.kernel.layout import MAX_PORTS

#: It has packets and bytes for each way: from a port to a port, or to `NOWHERE`. Then come the
#: packets that were shed, and the NF's drops by their codes.
NOWHERE, WAY_SIZE = MAX_PORTS, 16
WAYS = (MAX_PORTS + 1) * MAX_PORTS
SHED = WAYS * WAY_SIZE
VERDICTS = SHED + 16


def stats_words(reasons: list[str]) -> int:
    """With as much to spare as the verifier asks for."""
    return max(VERDICTS // 8 + (1 << len(reasons).bit_length()), 4 * WAYS)


def read(stats: PerCpu, reasons: list[str], interfaces: Sequence[str]) -> counts.Counts:
    words, ports = stats.totals(), [[0] * 4 for _ in range(MAX_PORTS + 1)]
    for way in range(WAYS):
        port, origin = divmod(way, MAX_PORTS)
        for field, count in enumerate(words[2 * way : 2 * way + 2]):
            ports[origin][field] += count
            ports[port][2 + field] += count
    drops = Counter(dict(zip(reasons, words[VERDICTS // 8 + 1 :], strict=False)))
    drops.update(dict(zip(REASONS, words[SHED // 8 :], strict=False)))
    return counts.of_nic(zip(interfaces, ports, strict=False), drops)
