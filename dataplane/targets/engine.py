"""What every target offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from dataplane.compiler import ir
from dataplane.compiler.access import node_kinds
from dataplane.language.function import NetworkFunction
from dataplane.language.state.base import Context
from dataplane.language.state.register import Register
from dataplane.ports.batch import Batch

#: Later times count as this one, in the year 2116, so that no deadline overflows.
LATEST_TIME = 1 << 62


class Engine(ABC):
    """One NF, running on one target."""

    workers = 1
    #: Why it has one, if more were asked for.
    one_worker_because: str | None = None
    #: What its user should know about how it runs.
    warnings: Sequence[str] = ()

    def __init__(self, nf: NetworkFunction, program: ir.Program, seed: int) -> None:
        self.nf = nf
        self.program = program
        #: A verdict's code, less one, is its reason's place in this list.
        self.reasons = self.program.reasons
        #: Whether packets can change in length.
        self.resizes = ir.Resize in node_kinds([self.program.run])[self.program.run]
        self.context = Context(seed)
        for state in self.program.states.values():
            state._start(self.context)

    @abstractmethod
    def process(self, batch: Batch) -> None:
        """Run the NF on each packet in order, and record the verdicts in the batch."""

    @abstractmethod
    def advance(self, time: int) -> None:
        """Move the clock on without a packet, and expire what is due."""

    def claim_memory(self) -> None:  # noqa: B027
        """Take all of the state's memory at once, rather than as entries first need it."""

    def worker_for(self, batch: Batch) -> int:
        """The worker that will process the batch's first packet."""
        return 0

    def view_of(self, register: Register[Any], worker: int) -> memoryview:
        """A register's memory, as one worker has it."""
        return register._memory

    @abstractmethod
    def drops(self) -> dict[str, int]:
        """How many packets have been dropped so far, by reason."""

    @property
    def completed_on_nic(self) -> int:
        """How many packets have been forwarded or dropped without the host."""
        return 0

    @property
    @abstractmethod
    def now(self) -> int:
        """The NF's clock: the latest time of any packet."""
