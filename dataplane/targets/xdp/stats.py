"""The map in which the programs on a deployment's ports count, each CPU by itself."""

from collections import Counter
from collections.abc import Sequence

from dataplane.admission.program import REASONS
from dataplane.bpf.maps import PerCpu
from dataplane.language.port_map import MAX_PORTS
from dataplane.ports import counts

#: For each port it has packets and bytes, received and then sent. Then come the packets that were
#: shed, and the NF's drops by their codes.
RECEIVED, SENT, PORT_SIZE = 0, 16, 32
SHED = MAX_PORTS * PORT_SIZE
VERDICTS = SHED + 16
#: In version 1, it begins with packets and bytes to each of 8 ports and to none, from each port.
_FORMER_PORTS = 8


def stats_words(reasons: list[str]) -> int:
    """With as much to spare as the verifier asks for."""
    return VERDICTS // 8 + (1 << len(reasons).bit_length())


def read(
    stats: PerCpu, reasons: list[str], interfaces: Sequence[str], version: int = 2
) -> counts.Counts:
    words = list(stats.totals()) if version > 1 else _upgraded(stats.totals())
    ports = (words[first : first + 4] for first in range(0, SHED // 8, 4))
    drops = Counter(dict(zip(reasons, words[VERDICTS // 8 + 1 :], strict=False)))
    drops.update(dict(zip(REASONS, words[SHED // 8 :], strict=False)))
    return counts.of_nic(zip(interfaces, ports, strict=False), drops)


def _upgraded(former: Sequence[int]) -> list[int]:
    words, count = [0] * (SHED // 8), 2 * _FORMER_PORTS * (_FORMER_PORTS + 1)
    for place in range(count):
        (port, origin), field = divmod(place // 2, _FORMER_PORTS), place % 2
        words[4 * origin + field] += former[place]
        words[4 * port + 2 + field] += former[place]
    return [*words, *former[count:]]
