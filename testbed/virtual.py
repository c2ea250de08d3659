"""A deployment with ports, in virtual time.

Its programs, admission control and residency are the real ones. Only the host's queue is modelled:
each packet takes the host a fixed time, and one that it sheds takes `SHEDDING_COST`.
"""

from collections import Counter, deque
from typing import Any

from controlplane.residency.manager import Residency
from dataplane import MILLISECOND, SECOND, NetworkFunction
from dataplane.admission.control import AdmissionControl
from dataplane.admission.policy import OverloadPolicy
from dataplane.admission.state import Interface
from dataplane.bpf.programs import Action
from dataplane.compiler.pipeline import compile_nf
from dataplane.native.library import call_directly
from dataplane.ports.batch import Batch
from dataplane.ports.columns import descriptor_array
from dataplane.ports.counts import Counts, drops_in
from dataplane.ports.forwarding.layout import BURST, FRAMES
from dataplane.targets.site import Site
from dataplane.targets.soft.engine import SoftEngine
from dataplane.targets.xdp import hops, stats
from dataplane.targets.xdp.design import Design
from dataplane.targets.xdp.ports import PortPrograms
from dataplane.targets.xdp.tier import XdpTier

#: In nanoseconds: what taking a frame from a ring and classifying it are assumed to cost.
SHEDDING_COST = 60
_REVIEWS = 20 * MILLISECOND
# A test run's packets come from the loopback interface.
_PORTS = [Interface(1, 9000, 0), Interface(2, 9000, 0)]


class VirtualNode:
    """Without `nic_entries`, it is on the soft target. `capacity` is in packets a second."""

    def __init__(
        self,
        nf: NetworkFunction,
        capacity: float,
        policy: OverloadPolicy,
        nic_entries: int | None = None,
    ) -> None:
        program = compile_nf(nf, durable=True)
        design = None if nic_entries is None else Design(program, nic_entries)
        self.host = SoftEngine(nf, program, 0)
        self.nic = self.residency = None
        if design:
            self.host.tier = self.tier = XdpTier(design, self.host, Site())
            self.nic = PortPrograms(design, self.tier.block)
            self.tier.admission_memory = self.nic.admission_memory
            self.nic.start_admission()
            self.tier.begin()
            self.residency = Residency(self.tier.offload_tables)
        self.admission = AdmissionControl(self.host)
        self.admission.state.salt[0] = 1
        self.admission.guard()
        self.admission.set_policy(**policy.parameters())
        hops.publish(self.admission.state, _PORTS, None)
        self._cost, self._burst = SECOND / capacity, Batch(BURST, 0)
        self._taken = self._now = self._reviewed = self._overflows = 0
        self._waits: deque[int] = deque(maxlen=2000)
        #: The time of each change in admission control's level, and the new level.
        self.levels: list[tuple[int, int]] = [(0, 0)]

    def load(self, batch: Batch) -> None:
        """The packets to come, in order of time. They are changed where they lie."""
        self._batch, self._packets = batch, descriptor_array(batch)
        self._times, self._sizes = (
            self._packets["time"].tolist(),
            self._packets["captured"].tolist(),
        )
        self._addresses = self._packets["address"].tolist()
        self._queue: deque[int] = deque()
        #: Packets' numbers, in the order in which they were forwarded.
        self.forwarded: list[int] = []

    def play(self, batch: Batch) -> None:
        self.load(batch)
        for number, time in enumerate(self._times):
            while self._now <= time and self._queue:
                self.serve()
            if not self._queue and self._now < time:
                self.rest(time)
            self.arrive(number)
        self.drain()

    def drain(self) -> None:
        while self._queue:
            self.serve()

    def pass_time(self, until: int) -> None:
        """Whatever is queued stays there."""
        self._now = max(self._now, until)
        call_directly(self.admission.advance, self.admission.address, self._now)

    def arrive(self, number: int) -> None:
        if self.nic:
            self.admission.state.clock[0] = self._times[number]
            action = self.nic.program.run_at(self._addresses[number], self._sizes[number])
            if action != Action.PASS:
                self.forwarded += [number] * (action == Action.REDIRECT)
                return
        if len(self._queue) < FRAMES:
            self._queue.append(number)
        else:
            self._overflows += 1

    def serve(self, most: int = BURST) -> None:
        """The host takes a burst."""
        oldest = max(self._now - self._times[self._queue[0]], 1) if self._queue else 0
        most = min(most, self._review(oldest))
        self._waits.append(oldest)
        numbers = [self._queue.popleft() for _ in range(min(len(self._queue), most))]
        self._burst.count = self._taken = len(numbers)
        burst = descriptor_array(self._burst)
        burst[:] = self._packets[numbers]
        burst["time"] = self._now
        self.host.lend_spare(self._batch, 0)
        call_directly(
            self.admission.process, self.admission.address, self._burst.table.address, len(numbers)
        )
        verdicts = burst["verdict"].tolist()
        self.forwarded += (n for n, verdict in zip(numbers, verdicts, strict=True) if not verdict)
        shed = sum(verdict > len(self.host.reasons) for verdict in verdicts)
        self._now += round(self._cost * (len(numbers) - shed) + SHEDDING_COST * shed)

    def rest(self, until: int) -> None:
        """With an empty queue."""
        self._review(0)
        self.pass_time(until)

    @property
    def longest_recent_wait(self) -> int:
        return max(self._waits)

    def drops(self) -> dict[str, int]:
        sources: list[Any] = [
            self.host.drops(),
            self.admission.drops(),
            {"receive queue full": self._overflows},
        ]
        sources += [drops_in(self.nic_counts())] if self.nic else []
        return dict(sum(map(Counter, sources), Counter()))

    def nic_counts(self) -> Counts:
        assert self.nic is not None
        return stats.read(self.nic.stats, self.host.reasons, ["a", "b"])

    def _review(self, oldest: int) -> int:
        most = call_directly(
            self.admission.review, self.admission.address, self._now, oldest, self._taken
        )
        self._taken = 0
        if (level := self.admission.state.level[0]) != self.levels[-1][1]:
            self.levels.append((self._now, level))
        if self.residency and self._now - self._reviewed >= _REVIEWS:
            self._reviewed = self._now
            self.residency.review(self._now)
        return most
