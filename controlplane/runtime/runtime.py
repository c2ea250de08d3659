"""An NF on a target, with its ports, its controllers, residency and shedding.

A replay gives it recorded packets, and their times are its clock. A deployment gives it a site
with live ports and a state file. It knows no target and no NF by name.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from controlplane.residency import POLICIES
from controlplane.runtime.controllers import Controllers
from controlplane.runtime.fullness import Fullness
from controlplane.runtime.holding import Holder
from dataplane import SECOND, LateenError, Link, NetworkFunction, Report
from dataplane.language.state.record_queue import queues_in
from dataplane.language.verdicts import TO_CONTROLLER
from dataplane.loading.users_code import report_of
from dataplane.native.library import call_directly
from dataplane.ports.batch import Batch
from dataplane.ports.counts import PACKETS, Counts, of_drops
from dataplane.ports.loop import Emit, Program
from dataplane.state import arena
from dataplane.targets.choice import TargetChoice
from dataplane.targets.site import Site

if TYPE_CHECKING:
    from controlplane.residency.manager import Holdings, Residency
    from controlplane.runtime.records import Delivery
    from dataplane.admission.control import Established
    from dataplane.admission.workers import Admissions
    from dataplane.hooks.tap import HookTap
    from dataplane.trace import Trace

#: Seconds between periodic tasks: without ports, with them, and in overload.
_SELDOM, _OFTEN, _URGENTLY = 1, 0.1, 0.02
#: Seconds between copies of the NIC's changes.
_WRITE_BACKS = 5
#: Seconds between deliveries of live packets' records, and the most that one may take.
_DELIVERIES = 0.02
_SHORTEST_FRAME, _LONGEST_FRAME = 14, 1 << 14
#: Longer than any idle time.
_ALL_EXPIRED = 25 * 86400 * SECOND


@dataclass
class Handover:
    """What a paused deployment tells its next version, besides what is in the state file."""

    counts: Counts = field(default_factory=Counts)
    #: How far each port's queue has been read.
    positions: dict[int, int] = field(default_factory=dict)
    #: What each stage's controller returned as it stopped.
    controllers: dict[str, bytes] = field(default_factory=dict)
    holdings: "Holdings" = field(default_factory=lambda: ({}, {}))
    #: Without them, the backlog of the pause could be shed as new flows.
    established: "Established | None" = None
    #: The episodes of overload so far.
    overload: Any = None


class Runtime:
    """Call `compile`, `load` and `begin`. A deployment then calls `listen` and `forward`."""

    def __init__(self, nf: NetworkFunction, emit: Emit, *, is_deployed: bool = False) -> None:
        self.nf, self.emit, self.is_deployed = nf, emit, is_deployed
        self.is_live, self.packets = False, 0
        self.controllers = Controllers(nf, self)
        self.residency: Residency | None = None
        self.admission: Admissions | None = None
        #: None unless the NF has a `RecordQueue`.
        self.records: Delivery | None = None
        self._ended_at: int | None = None
        #: What neither the packet loop nor the engine has counted.
        self.other_counts = Counts()
        self._tap: HookTap | None = None
        #: In a replay, it is given each frame that a controller sends, and its port.
        self.on_send: Callable[[bytes, int], None] | None = None
        #: It is readable when a controller wants a tick.
        self.wakeups = os.eventfd(0, os.EFD_NONBLOCK) if is_deployed else -1

    def compile(self, choice: TargetChoice, wrapper: NetworkFunction | None = None) -> int:
        """Return the memory that it needs. A `wrapper` runs in the NF's place, and calls it."""
        self.target = choice.compile(wrapper or self.nf, durable=self.is_deployed)
        ports = self.nf._port_map
        if ports.count != 2 and not (ports.is_routed or self.target.program.chooses_ports):
            advice = " To forward by the kernel's routes instead, add --routed." * self.is_deployed
            raise LateenError(
                f"{self.nf._title} chooses no port, so it is a bump in the wire, "
                f"which has two ports, not {ports.count}.{advice}"
            )
        return self.target.prepare()

    def load(self, seed: int, workers: int = 1, site: Site | None = None) -> None:
        self.site = site = site or Site()
        self.loop, self.is_live = site.loop, bool(site.loop.ports)
        self.engine = self.target.start(seed, workers, site)
        self.tier, reasons = self.engine.tier, self.engine.reasons
        self.loop.reasons = reasons
        #: The code of the verdict that sends a packet to a P4Runtime controller, or 0.
        self.packet_in = reasons.index(TO_CONTROLLER) + 1 if TO_CONTROLLER in reasons else 0
        if queues_in(self.engine.program.states):
            from controlplane.runtime.records import Delivery

            self.records = Delivery(self.engine)
        if self.loop.is_compiled:
            from dataplane.admission.workers import Admissions

            self.admission = Admissions(self.engine)
            self._reads_only_headers = self.loop.has_interfaces and self.engine.reads_only_headers

    def begin(self, policy: str = POLICIES[0], handover: Handover | None = None) -> None:
        """Once the engine has the state that it starts with."""
        self._handover = handover = handover or Handover()
        self._clock_read = self._processed = time.monotonic_ns()
        self._clock_offset = self.engine.now - self._clock_read
        self._reviewed = self._written_back = time.monotonic()
        if self.tier:
            self.tier.begin()
            self._manage(policy, handover.holdings)
        self.controllers.start(self.engine, handover.controllers)
        self.fullness = Fullness(self.engine, self.emit)

    def listen(self) -> None:
        """Packets gather in the ports' queues."""
        self.other_counts += self._handover.counts
        self.loop.listen(self._handover.positions)

    def forward(self) -> None:
        if self.admission is None:
            return
        self.admission.guard(self._handover.established, self._clock_offset)
        if self.tier:
            self.tier.attach(self.admission.first)
        programs = [
            Program(
                *(each.process, each.advance, each.review, each.address),
                spare_word=self.engine.host_code(worker)[2] + arena.SPARE,
                last_copy_word=self.engine.host_code(worker)[2] + arena.LAST_COPY,
                most_copies=self.engine.program.most_copies,
                controller_verdict=self.packet_in,
                is_slow=each.slowness,
                reads_only_headers=self._reads_only_headers,
                steer=self.engine.steering(),
                state=self.engine.host_code(worker)[2],
                held_verdicts=tuple(self.engine.program.held),
            )
            for worker, each in enumerate(self.admission.each)
        ]
        self.loop.start(programs, self._clock_offset)

    def process(self, batch: Batch, run: Callable[[Batch], None] | None = None) -> None:
        """Packets that are replayed or injected, or that come from a loop that is not compiled.

        `run` stands in for the method of that name, and calls it.
        """
        run = run or self.run
        if self.is_live:
            # A compiled loop keeps the clock itself.
            now = 0 if self.loop.is_compiled else self.now
            for packet in batch:
                packet.time = now
            run(batch)
        else:
            self.controllers.process(run, batch)
            self._clock_read = self._processed = time.monotonic_ns()

    def process_whole(self, batch: Batch, run: Callable[[Batch], None] | None = None) -> None:
        """As `process`. A packet that the NF holds can wait only for others of the batch."""
        for _ in Holder(self.engine, self.run).finished(partial(self.process, run=run), [batch]):
            pass

    def trace(self, batch: Batch, prefix: str = "") -> "Trace":
        """What will become of its first packet. A wrapper's NF has its state under a `prefix`."""
        from dataplane.targets.tracing import trace

        if not self.loop.is_compiled:
            self.engine.advance(batch.descriptors[0].time + batch.time_shift)
        states = self.engine.program.states.items()
        names = {state: p.removeprefix(prefix) for p, state in states if p.startswith(prefix)}
        return trace(self.engine, batch, self.nf, names, self.engine.worker_for(batch))

    def finish(self) -> None:
        """A replay."""
        self.deliver_records()
        self.controllers.stop()

    def pause(self, *, ends_flows: bool = False) -> Handover:
        handover = Handover(positions=self.loop.pause())
        if ends_flows:
            self.end_flows()
        # Packets are waiting, and the next version takes over the records that are left.
        self.deliver_records(_DELIVERIES)
        handover.controllers = self._stopped = self.controllers.stop()
        if self.admission:
            handover.established = self.admission.stand_down()
        if self.tier and self.residency:
            self.tier.pause()
            handover.holdings = self.residency.holdings()
        handover.counts = (
            self._host_counts() if self.tier and self.tier.is_pinned else self.counts()
        )
        return handover

    def resume(self) -> None:
        if self.tier:
            self.tier.resume()
        self.loop.resume()
        self.controllers.start(self.engine, self._stopped)

    def run_periodic_tasks(self, *, is_woken: bool = False) -> float:
        """In a deployment. Return the seconds until it should next be called."""
        self.keep_time()
        is_urgent = bool(self.tier and self.admission and self.admission.first.level)
        rest = _URGENTLY if is_urgent else _OFTEN if self.is_live else _SELDOM
        self._review_tier(min(rest, _OFTEN))
        self.fullness.review()
        if self.deliver_records(_DELIVERIES):
            rest = 0
        elif self.records and self.is_live:
            rest = _DELIVERIES
        until_tick = self.controllers.tick(self.now, is_woken=is_woken)
        # Without ports, the clock waits for a second after each injection.
        least = 0 if self.is_live or self._is_idle else _OFTEN
        return rest if until_tick is None else min(rest, max(until_tick, least))

    def deliver_records(self, seconds: float = float("inf")) -> bool:
        """Return whether the time ran out first."""
        return self.records is not None and self.records.deliver(seconds)

    def keep_time(self) -> None:
        """Without ports, the clock follows injected packets, and runs on while none come."""
        if self.is_live and not self.loop.is_compiled:
            self.engine.advance(self.now)
        elif not self.is_live and self._is_idle:
            before, self._clock_read = self._clock_read, time.monotonic_ns()
            self.engine.advance(self.engine.now + self._clock_read - before)

    def follow_layout(self) -> None:
        """A tier that has planned anew has other offload tables."""
        if self.tier and self.residency and self.tier.offload_tables is not self.residency.tables:
            self._manage(self.residency.policy, self.residency.holdings())

    def show_packets_to(self, tap: "HookTap | None") -> None:
        self.loop.show_packets_to(*((tap.function, tap.address) if tap else (0, 0)))
        self._tap = tap

    def counts(self) -> Counts:
        return self._host_counts() + (self.tier.counts() if self.tier else Counts())

    def report(self) -> Report:
        with self.whole_state():
            return self.controllers.report() | report_of(self.nf)

    @contextmanager
    def whole_state(self) -> Iterator[None]:
        """Within it, the host has the NIC's changes. After it, the NIC has the host's."""
        self.sync()
        try:
            yield
        finally:
            if self.tier:
                self.tier.mirror()

    # What controllers use, besides `emit`.

    @property
    def now(self) -> int:
        if self._ended_at is not None:
            return self._ended_at
        return time.monotonic_ns() + self._clock_offset if self.is_live else self.engine.now

    def date_of(self, then: int) -> int:
        return time.time_ns() + then - self.now if self.is_deployed else then

    def wake(self) -> None:
        if self.is_deployed:
            os.eventfd_write(self.wakeups, 1)

    def send(self, frame: bytes, port: int) -> bool:
        frame = bytes(frame)
        if not _SHORTEST_FRAME <= len(frame) <= _LONGEST_FRAME:
            sizes = f"{_SHORTEST_FRAME} to {_LONGEST_FRAME:,}"
            raise LateenError(f"`send` takes a frame of {sizes} bytes, not {len(frame):,}")
        number = self.engine.ports.number_of(port)
        self.other_counts[PACKETS] += 1
        if number in self.loop.places:
            return not self.loop.send(self.loop.places[number], [frame])
        if number is None or self.on_send is None:
            self.other_counts += of_drops({"no such port": 1})
            return False
        self.on_send(frame, number)
        return True

    def sync(self) -> None:
        self.engine.add_up_counters()
        if self.tier:
            self.tier.write_back()

    def subscribe(self, queue: Any, receive: Callable[[Any], object]) -> None:
        if self.records is None or queue not in self.records.queues.values():
            raise LateenError("`subscribe` takes one of the NF's RecordQueues")
        self.records.subscribers[queue] = self.controllers.guarded(receive)

    def end_flows(self) -> None:
        if self.records:
            self.deliver_records()
            self._ended_at = self.records.latest = self.now
            with self.loop.held():
                self.engine.advance(self._ended_at + _ALL_EXPIRED)
            self.deliver_records()

    @property
    def _is_idle(self) -> bool:
        return time.monotonic_ns() - self._processed > SECOND

    def run(self, batch: Batch) -> None:
        """As `process`, but with no tick among the packets."""
        if self.records is None:
            return self._run(batch)
        step = self.records.packets_at_once
        for first in range(0, batch.count, step):
            self._run(batch.part(first, min(first + step, batch.count)))
            self.records.deliver()

    def _run(self, batch: Batch) -> None:
        with self.loop.held():
            if self.loop.is_compiled:
                # Its NIC tier is busy with the ports.
                self.engine.process_on_host(batch)
            else:
                self.engine.process(batch)
            # A hook takes every frame for Ethernet's.
            if tap := self._tap:
                for each in filter(lambda each: each.link == Link.ETHERNET, batch):
                    frame = each.address, each.captured, each.verdict
                    call_directly(tap.function, tap.address, *frame)

    def _manage(self, policy: str, holdings: "Holdings") -> None:
        from controlplane.residency.manager import Residency

        assert self.tier is not None
        self.residency = self.tier.manager = Residency(self.tier.offload_tables, policy)
        self.residency.take_in(holdings)

    def _review_tier(self, interval: float) -> None:
        if not (self.tier and self.residency):
            return
        now = time.monotonic()
        if now - self._reviewed >= max(self.residency.rest, interval):
            self._reviewed = now
            if self.loop.is_compiled:
                self.residency.review(self.engine.now)
            self.tier.review(self.counts)
            self.follow_layout()
        if now - self._written_back >= _WRITE_BACKS:
            self._written_back = now
            self.tier.write_back()

    def _host_counts(self) -> Counts:
        with self.loop.held():
            shed = self.admission.drops() if self.admission else {}
            drops = of_drops(self.engine.host_drops()) + of_drops(shed)
            held = {self.engine.reasons[code - 1]: n for code, n in self.loop.retries().items()}
            retried = self.engine.retried + of_drops(held)
            return self.other_counts + self.loop.counts() + drops - retried
