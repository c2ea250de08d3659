"""A plan, as it is saved and edited."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from dataplane.language.settings import Settings
from dataplane.language.state.base import MAX_ENTRIES
from dataplane.planner.device import MOST_HOST_CORES

HOST = "host"
#: In a placement, it stands for all the state that is not named.
OTHERS = "*"
MOST_PATHS = 32

Copies = Literal["single", "replicated", "sharded"]


class Spot(Settings):
    memory: str
    #: Of a table. By default, all that it can have.
    entries: int | None = Field(default=None, ge=0, le=MAX_ENTRIES)
    #: By default, the first of replicated, sharded and single that the state allows.
    copies: Copies | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_name(cls, given: Any) -> Any:
        return {"memory": given} if isinstance(given, str) else given


class Place(Spot):
    #: A faster memory for a table's busiest entries.
    cache: Spot | None = None
    #: With `paths`: the room for each of a table's entries. By default, for all of its fields.
    entry_bytes: int | None = Field(default=None, ge=16, le=1 << 14, multiple_of=8)


class Signs(Settings):
    """What the runtime compares to tell that traffic has drifted. Each is a mean for a packet."""

    nic_share: float = Field(ge=0, le=1)
    new_entries: float | None = Field(default=None, ge=0)
    size: float | None = Field(default=None, ge=0)
    #: The share of lookups that the fastest place of their table serves.
    first_hits: float | None = Field(default=None, ge=0, le=1)


class Plan(Settings):
    device: str
    #: The NIC's. By default, all.
    cores: int | None = Field(default=None, ge=1)
    host_cores: int = Field(default=1, ge=1, le=MOST_HOST_CORES)
    #: The share of flows that goes straight to the host, in hundredths.
    host_share: float = Field(default=0, ge=0, le=1)
    #: The kinds of frame that the NIC has code for.
    frames: list[Literal["ipv4", "ipv6", "other"]] = Field(default=["ipv4", "ipv6", "other"])
    #: The NIC has code for only so many of the busiest paths through the NF. By default, for all.
    paths: int | None = Field(default=None, ge=1, le=MOST_PATHS)
    #: With `paths`: whether what a flow's packets share is worked out once, by the host.
    precompute: bool | None = None
    placement: dict[str, Place] = Field(default={})
    expected: Signs | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        has_room = any(place.entry_bytes for place in self.placement.values())
        if not self.paths and (self.precompute or has_room):
            raise ValueError("`precompute` and `entry_bytes` need `paths`")
        return self

    @property
    def version(self) -> int:
        """The oldest format that can hold it."""
        return 2 if self.paths or self.precompute is not None else 1
