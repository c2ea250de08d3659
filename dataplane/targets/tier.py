"""What every NIC tier offers. The residency policies know nothing else about a target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from dataplane.native.memory import Memory
from dataplane.planner.drift import FEWEST_PACKETS, DriftWatch
from dataplane.planner.plan import Signs
from dataplane.ports.batch import Batch
from dataplane.ports.counts import ON_NIC, PACKETS, Counts, of_drops
from dataplane.targets.engine import Engine
from dataplane.targets.site import Site

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from dataplane.admission.control import AdmissionControl
    from dataplane.planner.workload import Workload

#: Entries are known by their slots in the host's table.
Slots: TypeAlias = "NDArray[Any]"
SlotsByTable: TypeAlias = dict[str, Slots]

#: Added to a slot in `OffloadTable.host_uses` when a new entry takes it.
IS_NEW = 1 << 31


class OffloadTable(Protocol):
    """The NIC's room for one table's entries. Both keys of an entry move together."""

    name: str
    capacity: int
    #: No slot is above this.
    size: int
    #: It gets each entry as the host makes it, and needs no policy but for what was evicted.
    is_whole: bool

    def __len__(self) -> int: ...

    def holds(self, slots: Slots) -> "NDArray[Any]": ...

    def host_uses(self) -> Slots:
        """The slot of each lookup and insert on the host since the last call, in order."""

    def nic_uses(self) -> tuple[Slots, "NDArray[Any]"]:
        """The resident entries, and how often the NIC has found each since the last call."""

    def install(self, slots: Slots) -> "NDArray[Any]":
        """Whether each is now resident. Any install may fail."""

    def evict(self, slots: Slots) -> None: ...


class Review(NamedTuple):
    """When a manager wants its next turn."""

    #: Once it is this late, and the host has had so many uses.
    time: int
    uses: int
    #: Or as soon as the host has had so many.
    most_uses: int


class Manager(Protocol):
    """Decides what the NIC holds."""

    @property
    def next_review(self) -> Review: ...

    def review(self, now: int) -> None:
        """It must take each offload table's `host_uses`."""


class InstallAll:
    """The manager until the control plane gives one: it installs whatever fits, at once."""

    next_review = Review(0, 1, 1)

    def __init__(self, tier: "Tier") -> None:
        self._tier = tier

    def review(self, now: int) -> None:
        for table in self._tier.offload_tables:
            table.install(table.host_uses() & IS_NEW - 1)


@dataclass(frozen=True)
class Reading:
    """An emulated NIC's figures."""

    packets: int
    #: The most that the card and its host sustain without loss.
    pps: float
    #: Of those, the packets that begin no flow and are not lost.
    established_pps: float
    #: At that rate, from a thread's taking a packet to its sending it. None if it sent none.
    mean_latency_seconds: float | None
    p99_latency_seconds: float | None
    #: Of each resource's busiest instance; for the NIC's cores, their mean.
    utilisation: dict[str, float]
    cache_hit_ratio: float | None
    #: For each packet.
    host_seconds: float
    signs: Signs


class Tier:
    """A NIC, kept in step with a host's engine. As it stands, it leaves all to the host."""

    offload_tables: Sequence[OffloadTable] = ()
    #: What its user should know about how it runs.
    warnings: Sequence[str] = ()
    #: How many packets it has forwarded or dropped without the host.
    completed = 0
    #: How it is attached to its interfaces, and why so.
    mode = mode_reason = ""
    #: Whether the next version finds its counts for itself, as a `Leftover`.
    is_pinned = False
    #: Whether `plan` would help it.
    wants_plan = False

    # For a compiled packet loop.
    #: C functions to run in place of the engine's `host_code`, and their context.
    host_code: tuple[int, int, int] | None = None
    #: A C function to call after each burst, and its argument.
    after_burst = 0, 0
    #: If it sheds packets itself, the memory that it shares with admission control.
    admission_memory: Memory | None = None

    def __init__(self, host: Engine, site: Site) -> None:
        self.host, self.site = host, site
        self.manager: Manager = InstallAll(self)
        self.drift, self._reviewed = DriftWatch(site.loop.emit), Counts()

    def begin(self) -> None:
        """Once the host has the state that it starts with."""

    def process(self, batch: Batch) -> None:
        """Complete what it can of replayed or injected packets, and give the host the rest."""
        self.host.process_on_host(batch)

    def drops(self) -> dict[str, int]:
        """Those that the host has not counted."""
        return {}

    def counts(self) -> Counts:
        return of_drops(self.drops()) + Counts({ON_NIC: self.completed})

    def mirror(self) -> None:
        """Give the NIC what has been written from Python. It is called often."""

    def write_back(self) -> None:
        """Give the host what the NIC has changed and counted."""

    def attach(self, admission: "AdmissionControl") -> None:
        """Begin to take packets from the site's interfaces."""

    def pause(self) -> None:
        """The next version is about to take over."""
        self.write_back()

    def resume(self) -> None:
        """The next version has failed."""

    def review(self, counts: Callable[[], Counts]) -> None:
        """In a deployment, some times a second. `counts` gives those of both tiers."""
        if self.drift.expected:
            now = counts()
            since = now - self._reviewed
            if since[PACKETS] >= FEWEST_PACKETS:
                self._reviewed = now
                self.drift.see(Signs(nic_share=min(since[ON_NIC] / since[PACKETS], 1)))

    def plan(self, workload: "Workload") -> None:
        """Lay the state out for this traffic. It may get new `offload_tables`."""

    def reading(self) -> Reading | None:
        return None
