"""A device file: the few physical figures that predictions and emulation rest on."""

from enum import Enum
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator
from ruamel.yaml import YAML

from dataplane.compiler import operations
from dataplane.errors import did_you_mean
from dataplane.language.settings import Settings
from dataplane.loading import catalog

FOLDER = Path(__file__).with_name("devices")
DEFAULT_DEVICE = "agilio-cx40"
#: Of devices, and of plans.
NEWEST_FORMAT = 2
MOST_THREADS = 4096
MOST_HOST_CORES = 256

Nanoseconds = Annotated[float, Field(ge=0, le=10**6)]
Cycles = Annotated[float, Field(ge=0, le=10**5)]


def _rate() -> Any:
    """For each second."""
    return Field(ge=1000, le=10**13)


class Level(Settings):
    """One of a CPU's caches, and what an access costs for missing it."""

    size: int = Field(ge=1024, le=1 << 40)
    #: A table's lines are fetched ahead of their use, and a register's are not.
    table_miss_ns: Nanoseconds
    register_miss_ns: Nanoseconds


class Costs(Settings):
    """A packet's time on a CPU."""

    packet_ns: float = Field(gt=0, le=10**6)
    operation_ns: Nanoseconds
    #: What each costs beyond that. `word_ns` is for a word of a key, and `insert_ns` for a key.
    multiply_ns: Nanoseconds = 0
    access_ns: Nanoseconds = 0
    lookup_ns: Nanoseconds
    word_ns: Nanoseconds = 0
    insert_ns: Nanoseconds = 0
    #: For each bit of doubt about which path a packet takes: its branches are mispredicted.
    doubt_ns: Nanoseconds = 0
    #: For a packet whose NF reads the time.
    clock_ns: Nanoseconds | None = None
    #: What a packet of each NF, by its class's name, was measured to take beyond all that.
    own_ns: dict[str, Annotated[float, Field(ge=-1000, le=10**6)]] = Field(default={})
    caches: list[Level] = Field(default=[], max_length=8)


class Host(Costs):
    cores: int = Field(ge=1, le=MOST_HOST_CORES)


class Ports(Settings):
    """The host's time to receive and send a packet, in a deployment."""

    packet_ns: Nanoseconds
    byte_ns: float = Field(default=0, ge=0, le=1000)

    def seconds_for(self, size: float) -> float:
        return 1e-9 * (self.packet_ns + size * self.byte_ns)


class Link(Settings):
    packets: int = _rate()
    bits: int = _rate()
    #: The bytes that each packet takes beyond its own, and the packets that can wait.
    overhead: int = Field(ge=0, le=1024)
    queue: int = Field(ge=1, le=1 << 16)

    def seconds_for(self, size: float) -> float:
        return max(1 / self.packets, 8 * (size + self.overhead) / self.bits)


class Pcie(Link):
    #: The host's time to use a register that is on the NIC, and to move an entry.
    access_ns: Nanoseconds
    install_ns: Nanoseconds


class Cache(Settings):
    size: int = Field(ge=1024, le=1 << 28)
    #: What a miss adds, and how many lines can be fetched or written back in a second.
    miss_cycles: Cycles
    transfers: int = _rate()


class Memory(Settings):
    scope: Literal["core", "island", "chip"]
    size: int = Field(ge=0, le=1 << 36)
    latency_cycles: Cycles
    #: Its engine's rates on a line that is among the last `hot_window` that it served.
    reads: int = _rate()
    atomics: int = _rate()
    hot_window: int = Field(default=0, ge=0, le=1 << 14)
    #: On other lines it is so many times faster.
    spread: float = Field(default=1, ge=1, le=64)
    cache: Cache | None = None


class FlowProcessors(Settings):
    clock: int = Field(ge=10**6, le=10**10)
    islands: int = Field(ge=1, le=16)
    cores: int = Field(ge=1)
    threads: int = Field(ge=1, le=64)
    #: The packets that can wait for one island's threads.
    island_queue: int = Field(ge=1, le=1024)
    #: In instructions, for each core.
    code_store: int = Field(ge=1)
    firmware_cycles: float = Field(ge=1, le=10**5)
    #: The core's own time for an access that it waits for, and for one that it does not.
    access_cycles: Cycles
    post_cycles: Cycles
    #: A thread may leave so much work waiting at an engine.
    backlog_cycles: Cycles
    #: Added to the latency of another island's memory.
    remote_cycles: Cycles
    operation_cycles: dict[str, Cycles]
    #: Compiled code takes so many times the cycles that its operations need.
    expansion: float = Field(default=1, ge=0.1, le=100)
    #: The fastest first.
    memories: dict[str, Memory] = Field(min_length=1, max_length=8)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if set(self.operation_cycles) != set(operations.KINDS):
            raise ValueError(f"`operation_cycles` needs exactly {', '.join(operations.KINDS)}")
        if self.cores * self.threads > MOST_THREADS:
            raise ValueError(f"`cores` times `threads` is at most {MOST_THREADS:,}")
        if any(name == "host" or name != name.lower() for name in self.memories):
            raise ValueError("a memory's name is in lower case, and is not `host`")
        *others, last = self.memories.values()
        if last.scope != "chip" or any(memory.cache for memory in others):
            raise ValueError("the last memory is the whole chip's, and it alone may have a `cache`")
        return self

    @property
    def cycles(self) -> list[float]:
        return [self.expansion * self.operation_cycles[kind] for kind in operations.KINDS]


class Switch(Settings):
    flows: int = Field(ge=1, le=1 << 21)
    insertions: int = _rate()


class CostModel(Enum):
    """How a device's throughput is predicted. Its value has the parts that it needs."""

    HOST = ()
    KERNEL = ("kernel",)
    FLOW_PROCESSORS = ("mac", "pcie", "flow_processors")
    SWITCH = ("mac", "pcie", "switch")


class Device(Settings):
    name: str = Field(max_length=80)
    target: str
    host: Host
    ports: Ports | None = None
    mac: Link | None = None
    pcie: Pcie | None = None
    flow_processors: FlowProcessors | None = None
    switch: Switch | None = None
    #: A packet's time in XDP, on the host's own cores.
    kernel: Costs | None = None

    @property
    def version(self) -> int:
        """The oldest format that can hold it."""
        has_clock = any(costs and costs.clock_ns is not None for costs in (self.host, self.kernel))
        return 2 if self.ports or has_clock else 1

    @cached_property
    def cost_model(self) -> CostModel:
        model: CostModel = catalog.installed(catalog.TARGETS, self.target, "target").cost_model
        return model

    @field_validator("target")
    @classmethod
    def _read_target(cls, given: str) -> str:
        if (name := given.strip().lower()) not in (
            names := catalog.installed_names(catalog.TARGETS)
        ):
            raise ValueError(f"there is no such target. {did_you_mean(name, names)}")
        return name

    @model_validator(mode="after")
    def _check(self) -> Self:
        if missing := [part for part in self.cost_model.value if getattr(self, part) is None]:
            raise ValueError(f"a device for the {self.target} target needs `{missing[0]}`")
        if self.switch and self.cost_model != CostModel.SWITCH:
            raise ValueError(f"the {self.target} target has no `switch`")
        return self


@cache
def built_in(name: str) -> Device:
    content = YAML(typ="safe").load(FOLDER / f"{name}.yaml")
    del content["lateen"]
    return Device.model_validate(content | {"name": name})
