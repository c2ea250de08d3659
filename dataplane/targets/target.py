"""What a target is: a place where an NF runs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

from dataplane.compiler import ir
from dataplane.errors import LateenError
from dataplane.language.function import NetworkFunction
from dataplane.language.settings import Settings
from dataplane.planner.device import CostModel
from dataplane.ports.counts import Counts
from dataplane.ports.port import INTERFACE
from dataplane.targets.engine import Engine
from dataplane.targets.site import Site

if TYPE_CHECKING:
    from dataplane.planner.plan_files import Planned
    from dataplane.state.statefile import State
    from dataplane.targets.tier import SlotsByTable


@dataclass(frozen=True)
class Requirement:
    """Something that `lateen doctor` looks for."""

    name: str
    ok: bool
    needed_for: str
    #: How to get it.
    remedy: str

    @classmethod
    def tried(cls, name: str, attempt: Callable[[], object], needed_for: str) -> Self:
        """It is met unless the attempt raises a LateenError, whose text is the remedy."""
        try:
            attempt()
        except LateenError as error:
            return cls(name, False, needed_for, f"{str(error)[0].upper()}{str(error)[1:]}")
        return cls(name, True, needed_for, "")


class Offload(NamedTuple):
    """What a target's NIC tier does of an NF, and why not the rest."""

    lines: Sequence[str]
    #: Further keys for `explain --json`.
    fields: Mapping[str, Any] = {}


class Leftover(Protocol):
    """A NIC tier that goes on running after its host has ended."""

    def recover(self, former: "State", now: int) -> "SlotsByTable":
        """Stop it from changing entries, and bring `former` up to date. Return those it holds."""

    def counts(self) -> Counts:
        """Once another program has taken its place."""

    def forget(self) -> None: ...


class Target:
    """A subclass is named by its entry point in `lateen.targets`. An instance has one NF.

    The class is loaded wherever a target is named, so its module should import little.
    """

    Options: ClassVar[type[Settings]] = Settings
    #: How `lateen plan` predicts it, and the name or path of its usual device file.
    cost_model: ClassVar[CostModel] = CostModel.HOST
    device: ClassVar[str] = ""
    has_nic: ClassVar[bool] = False
    #: The kind of a deployment's port whose text has no `KIND:`.
    port_kind: ClassVar[str] = INTERFACE
    #: Whether it runs the NF's own source. Then `print` works, and it cannot be deployed.
    runs_source: ClassVar[bool] = False
    #: Whether its program stays on the interfaces when the daemon ends.
    is_pinned: ClassVar[bool] = False
    #: What stands in for its NIC in a replay, if its user should be told.
    emulated_by: ClassVar[str] = ""
    #: What to do with the files that `lateen build` writes.
    build_advice: ClassVar[str] = ""

    def __init__(
        self, nf: NetworkFunction, program: ir.Program, options: Any, planned: "Planned | None"
    ) -> None:
        self.nf, self.program, self.options, self.planned = nf, program, options, planned

    @classmethod
    def requirements(cls) -> Iterable[Requirement]:
        return ()

    @classmethod
    def check(cls, options: Any, planned: "Planned | None", *, is_routed: bool) -> None:
        """Raise a LateenError if these do not go together."""

    @classmethod
    def effective(cls, options: Any) -> object:
        """Options that come to the same here make no update."""
        return options

    @classmethod
    def warm_up(cls) -> None:
        """Compile what every NF needs. It may run on another thread, beside the frontend."""

    @classmethod
    def leftover(cls, home: Path) -> Leftover | None:
        """What this deployment's last version has left running, if it was on this target."""
        return None

    def files(self) -> dict[str, str]:
        """Its generated code, by file name, for `lateen build`."""
        return {}

    def code(self) -> str:
        """What `lateen explain --code` prints."""
        return "".join(self.files().values())

    def offload(self) -> Offload | None:
        return None

    def shards_for(self, workers: int) -> int:
        """The parts that a deployment's state should be split into, for so many workers."""
        return 1

    def prepare(self) -> int:
        """Do what must come before `start`, or say why it cannot run. Return its memory."""
        return 0

    def compile_ahead(self, workers: int) -> Engine:
        """Compile what a deployment would, with none of its privileges or devices."""
        self.prepare()
        return self.start(0, workers, Site())

    def start(self, seed: int, workers: int, site: Site) -> Engine:
        """The NF's state then belongs to the engine."""
        raise NotImplementedError("a target needs a method `start(self, seed, workers, site)`")
