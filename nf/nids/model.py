"""The detectors, and the file that holds them."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from lateen import LateenError
from nf.nids.features import ODD_FLOWS, OF_DESTINATIONS, OF_FLOWS, Window
from nf.nids.forest import Forest, Matrix, Scores
from nf.nids.prefixes import SPREAD_PACKETS

VERSION, MAX_SIZE = 2, 12 << 20
#: A model of format 1 has not learnt about blocks, and allows as much as so many hosts' floors.
_HOSTS_IN_A_BLOCK = 256
FEATURES = (*OF_DESTINATIONS, ODD_FLOWS)
METHODS = ("forest", "baseline")
_MOST_TOP_FEATURES = 3
Positive = Annotated[float, Field(gt=0)]


class Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")


class Baseline(Part):
    """A row's score is its greatest distance from a mean, in standard deviations."""

    means: list[float]
    deviations: list[Positive]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.means) != len(self.deviations):
            raise ValueError("it needs a deviation for each mean")
        return self

    @property
    def width(self) -> int:
        return len(self.means)

    def distances(self, rows: Matrix) -> Scores:
        found: Scores = (rows - np.array(self.means)) / self.deviations
        return found

    def scores(self, rows: Matrix) -> Scores:
        found: Scores = np.abs(self.distances(rows)).max(1)
        return found


class TopFeature(NamedTuple):
    feature: str
    value: float
    #: The most that training saw.
    usual: float


class Finding(NamedTuple):
    #: The destination's, or the block's, in its window.
    row: int
    score: float
    threshold: float
    top_features: list[TopFeature]


class Stage(Part):
    scorer: Forest | Baseline
    threshold: float


class TrainedDetector(Part):
    """It scores flows, and then destinations, with their odd flows as one more feature."""

    flows: Stage
    destinations: Stage
    #: Of each feature: a lower count is as good as the floor, and training saw none over the peak.
    floors: list[Positive] = Field(min_length=len(FEATURES), max_length=len(FEATURES))
    peaks: list[float] = Field(min_length=len(FEATURES), max_length=len(FEATURES))
    #: Of a block's spread packets: the most that are no attack, and the most that training saw.
    spread_threshold: Positive | None = None
    spread_peak: float = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.flows.scorer.width, self.destinations.scorer.width) != _WIDTHS:
            raise ValueError("its scorers are for other features")
        return self

    def prepare(self) -> None:
        """So that the first window does not wait for a compiler."""
        for scorer in (self.flows.scorer, self.destinations.scorer):
            scorer.scores(np.zeros((1, scorer.width), np.float32))

    def detect(self, window: Window) -> list[Finding]:
        counts, threshold = with_odd_flows(window, self.flows), self.destinations.threshold
        scores = self.destinations.scorer.scores(excess(counts, self.floors))
        return [
            Finding(row, float(scores[row]), threshold, self._top_features(counts[row]))
            for row in np.flatnonzero(scores > threshold).tolist()
        ] + self._of_blocks(window)

    def _of_blocks(self, window: Window) -> list[Finding]:
        usual = self.floors[FEATURES.index("unanswered flows in 10 s")]
        threshold = self.spread_threshold or _HOSTS_IN_A_BLOCK * usual
        return [
            Finding(
                row,
                count,
                threshold,
                [TopFeature(SPREAD_PACKETS, round(count, 1), self.spread_peak)],
            )
            for row, count in enumerate(window.blocks.tolist(), len(window.destinations))
            if count > threshold
        ]

    def _top_features(self, counts: Matrix) -> list[TopFeature]:
        ratios = counts / np.maximum(self.peaks, self.floors)
        best = np.argsort(-ratios, kind="stable")[: np.clip(sum(ratios > 1), 1, _MOST_TOP_FEATURES)]
        return [TopFeature(FEATURES[n], round(float(counts[n]), 1), self.peaks[n]) for n in best]


_WIDTHS = len(OF_FLOWS), len(FEATURES)


def with_odd_flows(window: Window, stage: Stage) -> Matrix:
    is_odd = stage.scorer.scores(np.log1p(window.flows)) > stage.threshold
    odd = np.bincount(window.owners, window.weights * is_odd, len(window.destinations))
    return np.column_stack([window.destinations, odd]).astype(np.float32)


def excess(counts: Matrix, floors: Any) -> Matrix:
    """Doublings above the floors. Too little traffic is no attack."""
    found: Matrix = np.log2(np.maximum(counts / floors, 1), dtype=np.float32)
    return found


class Model(Part):
    lateen: Literal[1, 2] = 2
    kind: Literal["nids model"] = "nids model"
    #: Those of the training traffic that had packets.
    windows: int
    false_alarms: float
    forest: TrainedDetector
    baseline: TrainedDetector

    def detector(self, method: str) -> TrainedDetector:
        return self.forest if method == "forest" else self.baseline

    def encoded(self) -> bytes:
        return self.model_dump_json().encode() + b"\n"

    @classmethod
    def read(cls, path: str | Path) -> Self:
        try:
            with Path(path).expanduser().open("rb") as file:
                content = file.read(MAX_SIZE + 1)
        except OSError as error:
            raise LateenError(f"{path}: {error.strerror}") from None
        if len(content) > MAX_SIZE:
            raise LateenError(f"{path} is not a model: those have at most {MAX_SIZE >> 20} MiB")
        return cls.decode(content, str(path))

    @classmethod
    def decode(cls, content: bytes, name: str) -> Self:
        advice = "Make one with `lateen nids train`."
        try:
            fields = json.loads(content)
        except (ValueError, RecursionError):
            raise LateenError(f"{name} is not a model, or not all of one. {advice}") from None
        if not isinstance(fields, dict) or fields.get("kind") != "nids model":
            raise LateenError(f"{name} is not a model. {advice}")
        if (version := fields.get("lateen")) not in range(1, VERSION + 1):
            problem = f"{name} has format {version}, and this Lateen reads up to {VERSION}"
            raise LateenError(problem)
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"][:2]))
            raise LateenError(f"{name} is damaged, at `{place}`. {advice}") from None
