"""What a run is asked for, and what it gives."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from dataplane import Settings

MAX_WORKERS, _MOST_STALE = 64, 1000


class Options(Settings):
    workers: int = Field(default=2, ge=1, le=MAX_WORKERS)
    exchange: Literal["exact", "sample", "stale", "predict"] = "stale"
    #: Of the boundary nodes, those that are really sent in an epoch, on average.
    share: float = Field(default=0.25, ge=0.001, le=1)
    #: With `predict`: the most epochs in a row for which a node is guessed, and the bytes of
    #: history that each predictor may keep.
    staleness: int = Field(default=8, ge=0, le=_MOST_STALE)
    history: int = Field(default=1 << 30, ge=0, le=1 << 50)
    epochs: int = Field(default=200, ge=1, le=10**6)
    learning_rate: float = Field(default=0.01, gt=0, le=10)
    weight_decay: float = Field(default=5e-4, ge=0, le=10)
    seed: int = Field(default=0, ge=0, lt=1 << 32)
    #: Send the true embeddings too, uncounted, to measure the error of those that were used.
    audit: bool = False
    #: Keep the weights of every so many epochs.
    checkpoints: int | None = Field(default=None, ge=1)
    #: Seconds after which a worker that does not answer is taken for lost.
    timeout: float = Field(default=300, gt=0, le=86400)

    @model_validator(mode="after")
    def _follow_the_predictors_options(self) -> Self:
        given = self.model_fields_set
        if "exchange" not in given and given & {"staleness", "history"}:
            object.__setattr__(self, "exchange", "predict")
        return self

    @property
    def most_stale(self) -> int:
        """By default it grows as the share shrinks, or overdue nodes would exceed that."""
        if "staleness" in self.model_fields_set:
            return self.staleness
        return min(max(round(2 / self.share), self.staleness), _MOST_STALE)


@dataclass
class Result:
    test_accuracy: float
    #: None if the graph has no nodes for it.
    val_accuracy: float | None
    #: The payloads of all that the workers sent each other, but for the weights' gradients.
    bytes_sent: int
    #: Of the epochs alone.
    seconds: float
    losses: list[float]
    #: With `audit`: the root of the squared error, over that of the squared embeddings.
    embedding_error: float | None
    #: As `state_dict` has them, in numpy arrays.
    weights: dict[str, Any] = field(repr=False)
    #: The seconds so far, and the weights then.
    checkpoints: list[tuple[float, dict[str, Any]]] = field(repr=False)
    #: The CPU time of all the predictors, which a DPU would bear.
    predictor_seconds: float = 0
