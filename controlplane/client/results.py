"""What the client returns. proto/lateen/v1/control.proto describes each field."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import repeat
from typing import Any, Literal, Self

from controlplane.api import control_pb2 as pb
from controlplane.client.conversion import result_of
from controlplane.client.mitigation import Mitigation


@dataclass(frozen=True)
class Counters:
    packets: int
    forwarded: int
    dropped: int
    drops: dict[str, int]
    lost_packet_ins: int
    on_nic: int
    lost_digests: int = 0
    copies: int = 0
    dropped_copies: dict[str, int] = field(default_factory=dict)

    @classmethod
    def _of(cls, message: pb.Counters) -> Self:
        drops = sorted(message.drops.items(), key=lambda drop: (-drop[1], drop[0]))
        return result_of(
            cls, message, drops=dict(drops), dropped_copies=dict(message.dropped_copies)
        )


@dataclass(frozen=True)
class Port:
    role: str
    interface: str
    link: Literal["up", "down", "missing"]
    received: int
    received_bytes: int
    sent: int
    sent_bytes: int
    left_to_kernel: int
    number: int = 0


@dataclass(frozen=True)
class Backend:
    service: str
    address: str
    status: Literal["active", "draining", "down"]


@dataclass(frozen=True)
class Field:
    name: str
    bits: int
    is_key: bool


@dataclass(frozen=True)
class TableInfo:
    name: str
    kind: str
    entries: int
    capacity: int
    fields: list[Field]
    actions: list[str]
    #: The language's library keeps it for the NF.
    is_internal: bool = False

    @classmethod
    def _of(cls, message: pb.Table) -> Self:
        own = [result_of(Field, each) for each in message.fields]
        return result_of(cls, message, fields=own, actions=list(message.actions))


@dataclass(frozen=True)
class OffloadTable:
    table: str
    capacity: int
    resident: int
    pinned: int
    installs: int
    evictions: int
    failed_installs: int


@dataclass(frozen=True)
class Emulation:
    packets: int
    pps: float
    mean_latency_seconds: float
    p99_latency_seconds: float
    utilisation: dict[str, float]


@dataclass(frozen=True)
class Residency:
    policy: str
    shelves: list[OffloadTable]
    xdp_mode: str
    drift: str = ""
    emulation: Emulation | None = None
    xdp_mode_reason: str = ""

    @property
    def offload_tables(self) -> list[OffloadTable]:
        return self.shelves

    @classmethod
    def _of(cls, message: pb.Residency) -> Self:
        shelves, emulation = [result_of(OffloadTable, s) for s in message.shelves], None
        if message.HasField("emulation"):
            busy = dict(message.emulation.utilisation)
            emulation = result_of(Emulation, message.emulation, utilisation=busy)
        return result_of(cls, message, shelves=shelves, emulation=emulation)


Level = Literal["calm", "shedding new flows", "shedding established flows"]


def _level(number: "pb.Overload.Level") -> str:
    return pb.Overload.Level.Name(number or pb.Overload.CALM).lower().replace("_", " ")


@dataclass(frozen=True)
class Episode:
    start: datetime
    end: datetime | None
    worst_level: Level
    peak_delay_seconds: float
    shed_new: int
    shed_established: int

    @classmethod
    def _of(cls, message: pb.Overload.Episode) -> Self:
        end = message.end.ToDatetime(UTC) if message.HasField("end") else None
        start, level = message.start.ToDatetime(UTC), _level(message.worst_level)
        return result_of(cls, message, start=start, end=end, worst_level=level)


@dataclass(frozen=True)
class Overload:
    level: Level
    queue_delay_seconds: float
    utilisation: float
    episode_count: int
    #: None, and no episodes, within a `Deployment`.
    policy: dict[str, Any] | None
    episodes: list[Episode]

    @classmethod
    def _of(cls, message: pb.Overload) -> Self:
        policy, episodes = (
            json.loads(message.policy_json or "null"),
            map(Episode._of, message.episodes),
        )
        return result_of(
            cls, message, level=_level(message.level), policy=policy, episodes=[*episodes]
        )


@dataclass(frozen=True)
class Standby:
    of: str
    lag_seconds: float
    is_ready: bool
    problem: str


@dataclass(frozen=True)
class Deployment:
    name: str
    nf: str
    target: str
    routed: bool
    #: None in a list of deployments.
    settings: dict[str, Any] | None
    phase: Literal["starting", "running", "failed", "standby"]
    problem: str
    device_id: int
    revision: int
    restarts: int
    pid: int
    memory_bytes: int
    resizes: bool
    counters: Counters
    tables: list[TableInfo]
    ports: list[Port]
    backends: list[Backend]
    #: None without a NIC tier.
    residency: Residency | None
    overload: Overload
    #: None without `nids`.
    defence: Mitigation | None = None
    #: What its controller says of itself.
    controller: dict[str, Any] = field(default_factory=dict)
    workers: int = 1
    #: None unless it is one.
    standby: Standby | None = None
    #: How many follow it.
    standbys: int = 0

    @property
    def mitigation(self) -> Mitigation | None:
        return self.defence

    @classmethod
    def _of(cls, message: pb.Deployment) -> Self:
        return result_of(
            cls,
            message,
            settings=json.loads(message.settings_json or "null"),
            phase=pb.Deployment.Phase.Name(message.phase).lower(),
            counters=Counters._of(message.counters),
            tables=list(map(TableInfo._of, message.tables)),
            ports=[result_of(Port, port) for port in message.ports],
            backends=[result_of(Backend, backend) for backend in message.backends],
            residency=Residency._of(message.residency) if message.HasField("residency") else None,
            overload=Overload._of(message.overload),
            standby=result_of(Standby, message.standby) if message.HasField("standby") else None,
            controller=json.loads(message.controller_json or "{}"),
            defence=Mitigation._of(message.defence) if message.HasField("defence") else None,
        )


@dataclass(frozen=True)
class Change:
    deployment: Deployment
    changed: bool
    warnings: list[str]
    pause_seconds: float

    @classmethod
    def _of(cls, message: pb.Change) -> Self:
        deployment = Deployment._of(message.deployment)
        return result_of(cls, message, deployment=deployment, warnings=list(message.warnings))


@dataclass(frozen=True)
class Event:
    sequence: int
    time: datetime
    deployment: str
    kind: str
    message: str
    missed: int
    #: Whose call made the change, if one did.
    caller: str = ""

    @classmethod
    def _of(cls, message: pb.Event) -> Self:
        return result_of(cls, message, time=message.time.ToDatetime(UTC))


@dataclass(frozen=True)
class Injected:
    #: As the NF left it.
    frame: bytes
    #: Why it was dropped, or None.
    reason: str | None
    #: The port that the NF chose, if it chose one, and the further packets that it made.
    port: int | None = None
    copies: tuple["Injected", ...] = ()

    @property
    def forwarded(self) -> bool:
        return self.reason is None

    @classmethod
    def _all_in(cls, response: pb.InjectResponse) -> list[Self]:
        reasons, copies = [None, *response.reasons], dict[int, list[Self]]()

        def one(frame: bytes, verdict: int, way: int, own: Sequence[Self] = ()) -> Self:
            return cls(frame, reasons[verdict], way - 1 if way else None, tuple(own))

        for each in response.copies:
            copies.setdefault(each.of, []).append(one(each.frame, each.verdict, each.way))
        rows = zip(response.frames, response.verdicts, response.ways or repeat(0), strict=False)
        return [one(*row, copies.get(place, ())) for place, row in enumerate(rows)]


@dataclass(frozen=True)
class Emitted:
    """One of an NF's records."""

    queue: str
    #: As text, beginning with `time`.
    fields: dict[str, str]
    #: How many before this one the reader was too slow for.
    missed: int
