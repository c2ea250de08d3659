"""How often each target is probed, and what became of the probes."""

import random
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from controlplane.api import netmon_pb2 as pb
from controlplane.netmon.agent.sockets import TcpProbes, UdpProbes, families
from dataplane.ports.kernel.rtnetlink import family_of

TICKS_A_SECOND = 10
#: Probes in a tick: to one target, and to all. A suspicion of loss adds as many again at most.
USUAL, BUDGET = 3, 40
_SUSPICION, _TIMEOUT = 3 * TICKS_A_SECOND, 2 * TICKS_A_SECOND
_NEVER = 1 << 62


@dataclass(eq=False, slots=True)
class Series:
    """The probes to one target by one protocol."""

    target: str
    address: str
    is_node: bool
    is_udp: bool
    probes: TcpProbes | UdpProbes
    checksum: int | None = None
    credit: float = 0
    #: When the latest probe to be answered was sent, and by which run of an agent.
    latest_answered: int = 0
    run: int = 0
    suspect_until: int = 0
    # Since the last report.
    answered: int = 0
    lost: int = 0
    bursts: int = 0
    unanswered: int = 0
    least: int = _NEVER


class Prober:
    def __init__(self) -> None:
        self.tcp = {family: TcpProbes(family) for family in families()}
        self._probes: dict[tuple[int, bool], TcpProbes | UdpProbes] = {}
        for family, tcp in self.tcp.items():
            self._probes |= {(family, False): tcp, (family, True): UdpProbes(family)}
        #: The numbers of others' probes by those sockets, that were answered in the last tick.
        self.unclaimed: set[int] = set()
        self._series: list[Series] = []
        #: By number, oldest first: the series, the tick and the time of sending.
        self._pending: dict[int, tuple[Series, int, int]] = {}
        self._number, self._tick = random.getrandbits(31), 0
        self.is_suspicious = False

    def aim_at(self, targets: Iterable[Any]) -> None:
        known = {(each.target, each.address, each.is_udp): each for each in self._series}
        self._series = []
        for target in targets:
            for is_udp in (False, True)[: 1 + target.is_node]:
                if probes := self._probes.get((family_of(target.address), is_udp)):
                    new = Series(target.id, target.address, target.is_node, is_udp, probes)
                    self._series.append(known.get((target.id, target.address, is_udp), new))

    def tick(self) -> None:
        self._tick += 1
        self._hear()
        self._count_losses()
        suspects = [each for each in self._series if each.suspect_until > self._tick]
        self.is_suspicious = bool(suspects)
        targets = sum(not each.is_udp for each in self._series)
        _credit(self._series, min(USUAL * targets, BUDGET))
        if suspects:
            # Whether its fellows lose probes too tells a node's fault from a pod's or a link's.
            kinds = {each.is_node for each in suspects}
            _credit(suspects, BUDGET / 2)
            _credit(
                [e for e in self._series if e.is_node in kinds and e not in suspects], BUDGET / 2
            )
        for series in self._series:
            self._send(series)

    def drain_into(self, report: pb.Report) -> None:
        for each in self._series:
            if each.answered or each.lost or each.unanswered:
                report.probes.add(
                    target=each.target,
                    is_udp=each.is_udp,
                    answered=each.answered,
                    lost=each.lost,
                    bursts=each.bursts,
                    unanswered=each.unanswered,
                    least_seconds=each.least / 1e9 if each.least < _NEVER else 0,
                )
                each.answered = each.lost = each.bursts = each.unanswered = 0
                each.least = _NEVER

    def _send(self, series: Series) -> None:
        count, series.credit = int(series.credit), series.credit % 1
        for _ in range(count):
            self._number = number = self._number + 1 & 0x7FFF_FFFF
            try:
                if series.checksum is None:
                    series.checksum = series.probes.checksum_for(series.address)
                self._pending[number] = series, self._tick, time.time_ns()
                series.probes.send(series.address, number, series.checksum)
            except BlockingIOError:
                del self._pending[number]
            except OSError:
                # No route, or a firewall's refusal: it times out like any other.
                series.checksum = None
                self._pending[number] = series, self._tick, time.time_ns()

    def _hear(self) -> None:
        self.unclaimed.clear()
        for probes in self._probes.values():
            for number, arrived, run in probes.answers():
                if found := self._pending.pop(number, None):
                    series, _, sent = found
                    if run != series.run or not series.latest_answered:
                        self._begin(series, run, sent)
                    series.answered += 1
                    series.latest_answered = sent
                    if 0 < arrived - sent < series.least:
                        series.least = arrived - sent
                else:
                    self.unclaimed.add(number)

    def _begin(self, series: Series, run: int, sent: int) -> None:
        """What was sent before the target was there is not lost."""
        series.run = run
        for number in [
            n for n, (own, _, at) in self._pending.items() if own is series and at < sent
        ]:
            del self._pending[number]

    def _count_losses(self) -> None:
        """A probe is lost once a later one is answered, however slow the path is."""
        losers = set()
        for number, (series, tick, sent) in list(self._pending.items()):
            is_overtaken = sent < series.latest_answered
            if is_overtaken or self._tick - tick >= _TIMEOUT:
                del self._pending[number]
                if is_overtaken:
                    series.suspect_until = self._tick + _SUSPICION
                if is_overtaken or (series.latest_answered and not series.is_udp):
                    series.lost += 1
                    losers.add(series)
                elif series.is_node:
                    # Even before a first answer: the collector knows whether that node is well.
                    series.unanswered += 1
        for series in losers:
            series.bursts += 1


def _credit(chosen: Sequence[Series], probes: float) -> None:
    """Targets get equal shares, and a node's is split between two protocols."""
    shares = [0.5 if each.is_node else 1 for each in chosen]
    whole = sum(shares)
    for series, share in zip(chosen, shares, strict=True):
        series.credit += probes * share / whole
