"""The alerts and rules of `nids`. proto/lateen/v1/control.proto describes each field."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, Self

from controlplane.api import control_pb2 as pb
from controlplane.client.conversion import result_of


@dataclass(frozen=True)
class TopFeature:
    feature: str
    value: float
    usual: float


@dataclass(frozen=True)
class Alert:
    kind: str
    victim: str
    start: datetime
    last: datetime
    is_over: bool
    score: float
    threshold: float
    standouts: list[TopFeature]
    sources: int
    source: str
    is_blocked: bool
    dropped: int

    @property
    def top_features(self) -> list[TopFeature]:
        return self.standouts

    @classmethod
    def _of(cls, message: pb.Defence.Alert) -> Self:
        start, last = message.start.ToDatetime(UTC), message.last.ToDatetime(UTC)
        standouts = [result_of(TopFeature, standout) for standout in message.standouts]
        return result_of(cls, message, start=start, last=last, standouts=standouts)


@dataclass(frozen=True)
class Rule:
    id: int
    kind: Literal["source", "signature", "limit"]
    victim: str
    match: str
    dropped: int
    seconds_left: float


@dataclass(frozen=True)
class Mitigation:
    detector_problem: str
    attacks_under_way: int
    rules_in_force: int
    alert_counts: dict[str, int]
    #: Both are empty within a `Deployment`.
    alerts: list[Alert]
    rules: list[Rule]

    @classmethod
    def _of(cls, message: pb.Defence) -> Self:
        alerts, rules = map(Alert._of, message.alerts), (result_of(Rule, r) for r in message.rules)
        counts = dict(sorted(message.alert_counts.items()))
        return result_of(cls, message, alert_counts=counts, alerts=[*alerts], rules=[*rules])
