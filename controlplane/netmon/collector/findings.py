"""One finding for each component, from when it is at fault until it is not."""

import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from controlplane.netmon.collector.diagnosis import Cause
from controlplane.netmon.collector.paths import LOSS

SILENT = "silent"
MOST_ENDED = 1000
#: Seconds for which a finding outlasts its cause, so that a lull does not make two of it.
_LULL = 2


@dataclass
class Finding:
    #: pod/NAMESPACE/NAME, node/NAME, link/NAME/NAME, service/NAMESPACE/NAME or cluster.
    component: str
    kind: str
    evidence: str
    #: Seconds since 1970.
    start: float
    end: float | None = None
    #: A pod's or a service's, for its events.
    uid: str = ""

    @property
    def scope(self) -> str:
        return self.component.partition("/")[0]


class Findings:
    """`tell` hears of each as it begins, and again as it ends."""

    def __init__(self, tell: Callable[[Finding], None]) -> None:
        self._tell = tell
        self.active: dict[str, Finding] = {}
        self.ended: deque[Finding] = deque(maxlen=MOST_ENDED)
        #: By kind and scope.
        self.counts: Counter[tuple[str, str]] = Counter()
        self._upheld: dict[str, float] = {}

    def uphold(self, present: Mapping[str, Finding], now: float) -> None:
        for component, finding in present.items():
            if component in self.active and self.active[component].kind != finding.kind:
                self._end(component)
            self._upheld[component] = now
            if known := self.active.get(component):
                known.evidence = finding.evidence
            else:
                self.active[component] = finding = replace(finding)
                self.counts[finding.kind, finding.scope] += 1
                self._tell(finding)
        for component in [each for each in self.active if now - self._upheld[each] > _LULL]:
            self._end(component)

    def _end(self, component: str) -> None:
        del self._upheld[component]
        self.ended.append(finding := self.active.pop(component))
        finding.end = time.time()
        self._tell(finding)


def evidence_of(cause: Cause) -> str:
    paths = cause.paths
    if cause.kind == LOSS:
        lost, sent = sum(p.loss.lost for p in paths), sum(p.loss.sent for p in paths)
        usual = max(path.loss.usual for path in paths)
        text = (
            f"{lost:,} of {sent:,} probes were lost ({lost / sent:.1%}; usually up to {usual:.2%})"
        )
    else:
        delays = (each for path in paths for each in path.delays.values() if each.is_bad)
        worst = max(delays, key=lambda each: each.latest - each.usual)
        text = f"the shortest round trip is {1e3 * worst.latest:.2f} ms"
        text += f" (usually {1e3 * worst.usual:.2f} ms)"
    what = "links" if len(paths[0].nodes) > 1 else "pods"
    return text + f", on {len(paths)} of its {cause.among} {what}" * (cause.among > 1)
