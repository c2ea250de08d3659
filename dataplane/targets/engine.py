"""An NF that is running, as the runtime sees it."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from dataplane.compiler import ir
from dataplane.compiler.access import changed_state, node_kinds
from dataplane.errors import UnsupportedError
from dataplane.language.function import NetworkFunction
from dataplane.language.state.base import Context, State
from dataplane.language.state.register import Register
from dataplane.native import cache
from dataplane.native.environment import environment
from dataplane.ports.batch import Batch
from dataplane.ports.counts import ON_NIC, Counts, drops_in, of_drops

if TYPE_CHECKING:
    from dataplane.native.library import Library
    from dataplane.state.durable import DurableState
    from dataplane.targets.tier import Tier

#: Later times count as this one, in the year 2116, so that no deadline overflows.
LATEST_TIME = 1 << 62


class Engine(ABC):
    """One NF, running on one target."""

    workers = 1
    #: Why it has one, if more were asked for.
    one_worker_because: str | None = None
    tier: "Tier | None" = None
    #: A deployment's, which lies in its file.
    state: "DurableState | None" = None

    def __init__(self, nf: NetworkFunction, program: ir.Program, seed: int) -> None:
        self.nf = nf
        self.program = program
        self.ports = nf._port_map
        #: A verdict's code, less one, is its reason's place in this list.
        self.reasons = self.program.reasons
        #: Whether packets can change in length.
        self.resizes = ir.Resize in node_kinds([self.program.run])[self.program.run]
        #: The drops that were none, because the packets were held and tried again.
        self.retried = Counts()
        self.context = Context(seed)
        for state in self.program.states.values():
            state._start(self.context)

    def process(self, batch: Batch) -> None:
        """Run the NF on each packet in order, and record the verdicts in the batch."""
        if self.tier:
            self.tier.process(batch)
        else:
            self.process_on_host(batch)

    @abstractmethod
    def process_on_host(self, batch: Batch) -> None: ...

    @abstractmethod
    def advance(self, time: int) -> None:
        """Move the clock on without a packet, and expire what is due."""

    def claim_memory(self) -> None:  # noqa: B027
        """Take all of the state's memory at once, rather than as entries first need it."""

    def worker_for(self, batch: Batch) -> int:
        """The worker that will process the batch's first packet. Packets may be under way."""
        return 0

    def view_of(self, register: Register[Any], worker: int) -> memoryview:
        """A register's memory, as one worker has it."""
        return register._memory

    def write_word(self, register: Register[int], worker: int, index: int, value: int) -> None:
        """To one worker's part of a register of 64-bit integers."""
        self.view_of(register, worker).cast("Q")[index] = value

    def finish_burst(self) -> None:  # noqa: B027
        """Return once this thread sees all that the packets under way have written."""

    def host_code(self, worker: int = 0) -> tuple[int, int, int]:
        """For a compiled packet loop: C functions to process and advance, and their context."""
        raise UnsupportedError("this target has no compiled code for these ports to run")

    def steering(self) -> int:
        """With several workers: the C function that finds each packet's."""
        return 0

    def add_up_counters(self) -> None:  # noqa: B027
        """Give the first worker the others' counts, which Python reads there."""

    @functools.cached_property
    def changed_state(self) -> set[State]:
        return changed_state(self.program.roots)

    @functools.cached_property
    def reads_only_headers(self) -> int:
        from dataplane.compiler.segments import reads_only_headers

        key = cache.key_for("reads only headers", self.program.digest, environment())
        if (stored := cache.read(key)) is None:
            cache.write(key, stored := bytes([reads_only_headers(self.program)]))
        return stored[0]

    def stamping_journal(self) -> int:
        """If that code checks stamps and logs arrivals, its journal's place in the context."""
        return 0

    def compile_beside(self, make_nf: Callable[[], NetworkFunction]) -> "Library":
        """Likewise: the code of another NF, which must always be the same."""
        raise UnsupportedError("this target has no compiled code for these ports to run")

    @abstractmethod
    def host_drops(self) -> dict[str, int]: ...

    def counts(self) -> Counts:
        """The drops on both tiers, and all else that the NIC has counted."""
        on_nic = self.tier.counts() if self.tier else Counts()
        return of_drops(self.host_drops()) + on_nic - self.retried

    def drops(self) -> dict[str, int]:
        """How many packets have been dropped so far, by reason."""
        return drops_in(self.counts())

    @property
    def completed_on_nic(self) -> int:
        return self.counts()[ON_NIC]

    @property
    def warnings(self) -> Sequence[str]:
        return self.tier.warnings if self.tier else ()

    @property
    @abstractmethod
    def now(self) -> int:
        """The NF's clock: the latest time of any packet."""
