"""From the paths that are bad to the fewest and smallest components that explain them.

A node has two groups of paths: its links, and its pods. It is at fault if most of a group is bad.
A link or a pod is at fault once the rest of each of its groups has been seen to be well.
"""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from controlplane.netmon.collector.paths import DELAY, KINDS, LOSS, Path

#: A node's name, and whether these are its links.
Group = tuple[str, bool]

#: Seconds after which a bad path is blamed although its fellows have not been cleared.
_PATIENCE = 15
#: Of the log of the odds against chance having spared the fellows.
_CONVINCING = 8


@dataclass
class Cause:
    kind: str
    #: The bad ones, and how many like them are being probed.
    paths: list[Path]
    among: int


def groups_of(path: Path) -> list[Group]:
    return [(node, len(path.nodes) > 1) for node in path.nodes]


class Diagnosis:
    def __init__(self, members: Callable[[Group], Collection[Path]]) -> None:
        self._members = members
        self._blamed: set[Group] = set()
        #: For each path that is suspected of loss, its fellows' counts when that began.
        self._marks: dict[tuple[Path, float], dict[Path, tuple[int, int]]] = {}

    def causes(
        self, suspects: Collection[Path], known: Mapping[str, str], now: float
    ) -> dict[str, Cause]:
        """By component. `known` has the kinds of those that have findings already."""
        onsets = ((path, path.loss.onset) for path in suspects if path.loss.onset)
        self._marks = {key: self._marks.get(key) or self._mark(key[0]) for key in onsets}
        self._blamed = {group for group in self._blamed if f"node/{group[0]}" in known}
        found: dict[str, Cause] = {}
        for kind in KINDS:
            for component, cause in self._of_kind(kind, suspects, {*known, *found}, now).items():
                if component not in found or known.get(component) == kind:
                    found[component] = cause
        return found

    def _of_kind(
        self, kind: str, suspects: Collection[Path], known: set[str], now: float
    ) -> dict[str, Cause]:
        bad, groups = [path for path in suspects if path.is_bad(kind)], dict[Group, list[Path]]()
        for path in bad:
            for group in groups_of(path):
                groups.setdefault(group, []).append(path)
        found, explained = {}, set[Path]()
        for group in sorted(groups, key=lambda g: (g not in self._blamed, -len(groups[g]))):
            own, is_blamed = [p for p in groups[group] if p not in explained], group in self._blamed
            # A node's paths recover one by one, and are its own until the last has.
            own = [p for p in own if p.component not in known] if is_blamed else own
            fellows = self._fellows(group, kind, own)
            if own and (is_blamed or self._is_at_fault(own, fellows, kind)):
                found[f"node/{group[0]}"] = Cause(kind, own, len(own) + len(fellows))
                self._blamed.add(group)
                explained.update(own)
        for path in (path for path in bad if path not in explained):
            is_overdue = now - path.onset(kind) > _PATIENCE
            others = (self._fellows(group, kind, [path]) for group in groups_of(path))
            if (
                path.component in known
                or is_overdue
                or all(self._are_well(o, kind, path) for o in others)
            ):
                found[path.component] = Cause(kind, [path], 1)
        return found

    def _is_at_fault(self, bad: list[Path], fellows: list[Path], kind: str) -> bool:
        if len(bad) < 2 or len(bad) <= len(fellows):
            return False
        latest = max(bad, key=lambda path: path.onset(kind))
        return len(bad) >= 3 * len(fellows) or not self._are_well(fellows, kind, latest)

    def _fellows(self, group: Group, kind: str, bad: list[Path]) -> list[Path]:
        """Those that are not bad, and could have shown it."""
        fellows = [path for path in self._members(group) if not path.is_bad(kind)]
        if kind == DELAY and bad:
            onset = min(path.onset(kind) for path in bad)
            return [p for p in fellows if any(d.learnt < onset for d in p.delays.values())]
        return fellows

    def _are_well(self, fellows: list[Path], kind: str, bad: Path) -> bool:
        if not fellows:
            return True
        if kind == LOSS:
            marks = self._marks[bad, bad.loss.onset]
            sent = sum(path.loss.all_sent - marks[path][0] for path in fellows if path in marks)
            lost = sum(path.loss.all_lost - marks[path][1] for path in fellows if path in marks)
            # Had they shared the fault, each of its losses could as well have been theirs.
            surprise = (bad.loss.lost - 3 * lost) * math.log1p(sent / (bad.loss.sent + 100))
            return surprise >= _CONVINCING and lost <= sent * bad.loss.rate / 5
        # A report that came this much later began after the fault did.
        since = bad.onset(kind) + 0.5
        return 2 * sum(p.heard > since and not p.onset(kind) for p in fellows) > len(fellows)

    def _mark(self, path: Path) -> dict[Path, tuple[int, int]]:
        fellows = (each for group in groups_of(path) for each in self._members(group))
        return {each: (each.loss.all_sent, each.loss.all_lost) for each in fellows}
