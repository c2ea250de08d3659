"""A packet's way through an NF, as data."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self


@dataclass
class Step:
    state: str
    what: str
    at: str
    source: str


@dataclass
class Trace:
    time: int
    length: int
    headers: dict[str, dict[str, str]] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    #: Each field's value before and after. A header that came or went has None on one side.
    changes: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)
    verdict: str = "forward"
    reason: str | None = None
    #: Where the verdict was made. It is empty for one that the language made.
    at: str = ""
    source: str = ""
    #: Why a resize could not be done.
    cause: str = ""
    #: Whether a live packet had passed already, so that the steps met the state that it left.
    is_late: bool = False
    #: If the NF chooses ports or makes copies. The second is None for a plain `forward()`.
    ingress_port: int | None = None
    egress_port: int | None = None
    #: Each has its `port`, its `length`, `is_mirrored`, and the `reason` if it was dropped.
    copies: list[dict[str, Any]] = field(default_factory=list)

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        steps = [Step(**step) for step in fields["steps"]]
        changes = {name: tuple(pair) for name, pair in fields["changes"].items()}
        return cls(**fields | {"steps": steps, "changes": changes})
