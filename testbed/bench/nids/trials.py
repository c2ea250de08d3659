"""Running a mixture through `nids`, and counting what was found and what was dropped."""

from dataclasses import astuple, dataclass
from tempfile import NamedTemporaryFile
from typing import Self

import numpy as np

from dataplane.loading.configured import ConfiguredNf
from dataplane.ports.columns import descriptor_array
from nf.nids.features import WINDOW
from nf.nids.model import METHODS, Model
from nf.nids.sampler import FlowSampler, Snapshot
from nf.nids.schedule import Observed
from testbed.bench.nids.mixtures import Mixture
from testbed.replay import Session


@dataclass
class Score:
    """Windows. An alarm about any host but the victim is a false one."""

    found: int = 0
    missed: int = 0
    false: int = 0
    benign: int = 0

    def __add__(self, other: Self) -> "Score":
        return Score(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def precision(self) -> float:
        return self.found / max(self.found + self.false, 1)

    @property
    def recall(self) -> float:
        return self.found / max(self.found + self.missed, 1)

    @property
    def f1(self) -> float:
        return 2 * self.found / max(2 * self.found + self.false + self.missed, 1)

    def __str__(self) -> str:
        counts = f"{self.found} found, {self.missed} missed, {self.false} false"
        return f"precision {self.precision:.2f}, recall {self.recall:.2f} ({counts})"


#: By method.
Scores = dict[str, Score]


def detection(model: Model, mixture: Mixture) -> Scores:
    """Nothing is dropped, so that the whole attack is there to be seen."""
    right: dict[str, set[int]] = {method: set() for method in METHODS}
    wrong: dict[str, set[int]] = {method: set() for method in METHODS}

    def see(snapshot: Snapshot, sampler: FlowSampler) -> None:
        for method in METHODS:
            for finding in model.detector(method).detect(snapshot.window):
                is_victim = snapshot.hosts[finding.row] == mixture.victim_key
                (right if is_victim else wrong)[method].add(snapshot.start // WINDOW)
        if snapshot.is_final:
            sampler.learn(
                snapshot, [mixture.victim_key] * (snapshot.start // WINDOW in right["forest"])
            )

    Session(lambda: Observed(see)).play("nids", [[mixture.batch]])
    windows = descriptor_array(mixture.batch)["time"] // WINDOW
    attacked = set(windows[mixture.is_attack].tolist())
    benign = len(set(windows.tolist()) - attacked)
    return {
        m: Score(
            len(right[m] & attacked),
            len(attacked - right[m]),
            len(right[m] - attacked | wrong[m]),
            benign,
        )
        for m in METHODS
    }


def mitigation(model: Model, mixture: Mixture) -> tuple[float, float]:
    """The per cent of the attack that is dropped, and of the benign packets that pass."""
    with NamedTemporaryFile(suffix=".json") as file:
        file.write(model.encoded())
        file.flush()
        Session(ConfiguredNf("nids", {"model": file.name}).build).play("nids", [[mixture.batch]])
    is_dropped, is_attack = descriptor_array(mixture.batch)["verdict"] != 0, mixture.is_attack
    dropped = 100 * np.sum(is_dropped & is_attack) / max(is_attack.sum(), 1)
    return float(dropped), float(100 * np.mean(~is_dropped[~is_attack]))
