"""`bench residency`: the share of packets that each policy completes on a NIC with room for 1%."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from controlplane.residency import POLICIES
from controlplane.residency.manager import Residency
from dataplane import SECOND, Link, Protocol, TcpFlag, targets
from dataplane.ports.batch import Batch, Frame
from dataplane.targets.engine import Engine
from dataplane.targets.tier import Review
from nf.limiter import Limiter
from testbed import frames
from testbed.bench import data
from testbed.bench.rows import Row, needing_bpf
from testbed.frames import Column
from testbed.traffic import START, Traffic

log = logging.getLogger("lateen")

CAPTURES = ["example.pcap", "http-packets.pcap", "netflix.pcap", "tls2.pcap"]
#: A phase has so many packets for each entry that the NIC holds.
PHASE = 1000
_RATE, _CHUNK = 1_000_000, 1 << 16
# Of the flows, the share that is replaced during a phase. Of the packets, the share in scans.
_CHURN, _SCANS = 0.2, 0.1


@dataclass
class Load:
    name: str
    entries: int
    #: Each packet's flow, or -1 if no NIC could complete it.
    flows: Column
    batches: Callable[[], Iterable[Batch]]

    def oracle(self) -> int:
        """It holds each phase's hottest flows. Only the host can take a flow's first packet."""
        flows = self.flows.copy()
        flows[np.unique(flows, return_index=True)[1]] = -1
        step = PHASE * self.entries
        phases = (flows[first : first + step] for first in range(0, len(flows), step))
        counts = (np.sort(np.bincount(phase[phase >= 0])) for phase in phases)
        return sum(int(each[-self.entries :].sum()) for each in counts)


def run(quick: bool) -> Iterator[Row]:
    needing_bpf()
    loads = [zipf(s, 2000 if quick else 100_000) for s in ((1.0,) if quick else (0.8, 1.0, 1.2))]
    for load in loads + ([] if quick else [*map(recorded, data.captures("captures", CAPTURES))]):
        log.info("Replaying %s under each policy.", load.name)
        results = {policy: play(load, policy) for policy in POLICIES}
        (ours, installs), percent = results.pop(POLICIES[0]), 100 / len(load.flows)
        peers = {"oracle": load.oracle()} | {name: hits for name, (hits, _) in results.items()}
        for name, hits in peers.items():
            yield Row(f"{load.name}, on the NIC", ours * percent, hits * percent, name, "%")
        yield Row(f"{load.name}, installs", installs, results["lru"][1], "lru", "entries", True)
    yield _cost_of_reviews(2000 if quick else 1_000_000)


def play(load: Load, policy: str) -> tuple[int, int]:
    """The packets that the NIC completed, and the installs."""
    engine = targets.start(_counting_nf(), "xdp", nic_entries=load.entries)
    assert engine.tier is not None
    engine.tier.manager = residency = Residency(engine.tier.offload_tables, policy)
    for batch in load.batches():
        engine.process(batch)
    return engine.completed_on_nic, sum(k.counts.installs for k in residency.managers.values())


def zipf(exponent: float, count: int, phases: int = 4) -> Load:
    """Each phase ranks the flows afresh. Within it some are replaced, and there are two scans."""
    random, length = np.random.default_rng(1), PHASE * count // 100
    popularity = np.cumsum(np.arange(1.0, count + 1) ** -exponent)
    active, next_id, parts = np.arange(count), count, []
    for _ in range(phases):
        active, replacements = random.permutation(active), next_id + np.arange(count)
        ends = random.integers(int(length / _CHURN), size=count)
        ranks = np.searchsorted(popularity, random.random(length) * popularity[-1])
        flows = np.where(np.arange(length) < ends[ranks], active[ranks], replacements[ranks])
        active, next_id = np.where(ends < length, replacements, active), next_id + count
        for start in (length // 4, 3 * length // 4):
            scan = np.arange(start, start + int(_SCANS * length), 2)
            flows[scan], next_id = next_id + np.arange(len(scan)), next_id + len(scan)
        parts.append(flows)
    flows = np.concatenate(parts)
    return Load(f"Zipf {exponent}", count // 100, flows, lambda: batches_of(flows))


def recorded(path: Path) -> Load:
    packets, numbers = data.frames_in(path), {b"": -1}
    flows = np.array([numbers.setdefault(_flow_of(frame), len(numbers)) for frame in packets])
    return Load(path.name, max(round(len(numbers) / 100), 1), flows, lambda: [Batch.of(packets)])


def _flow_of(frame: Frame) -> bytes:
    """Of untagged TCP or UDP that is not a fragment."""
    data, transports = frame.data, (Protocol.TCP, Protocol.UDP)
    if frame.link != Link.ETHERNET or len(data) < frames.HEADERS_SIZE:
        return b""
    if data[12:15] == b"\x08\x00\x45" and data[23] in transports and not data[20] & 0x3F | data[21]:
        return data[23:24] + data[26:38]
    return (
        data[20:21] + data[22:58] if data[12:14] == b"\x86\xdd" and data[20] in transports else b""
    )


def _counting_nf() -> Limiter:
    """An entry for each flow, which every packet changes, and which lasts for an hour."""
    return Limiter(Limiter.Config(per="flow", rate=10**6, burst=36 * 10**8, buckets=1 << 21))


def batches_of(flows: Column, rate: int = _RATE, chunk: int = _CHUNK) -> Iterator[Batch]:
    traffic = Traffic(packets=0, flows=int(flows.max()) + 1)
    for first in range(0, len(flows), chunk):
        some = flows[first : first + chunk]
        times = START + (first + np.arange(len(some))) * (SECOND // rate)
        yield frames.build(traffic.numbered_flows(some), np.full(len(some), 64), times, TcpFlag.ACK)


def _cost_of_reviews(count: int) -> Row:
    """As in a deployment: its pace of reviews and write-backs. At 1 Mpps of Zipf 1."""
    engine = targets.start(_counting_nf(), "xdp")
    assert engine.tier is not None
    residency, rate = Residency(engine.tier.offload_tables), count
    spent: dict[int, float] = {}
    popularity = np.cumsum(1 / np.arange(1.0, count + 1))
    drawn = np.searchsorted(popularity, np.random.default_rng(1).random(15 * rate) * popularity[-1])

    class Timed:
        next_review = Review(0, 0, 1 << 62)

        def review(self, now: int) -> None:
            started = time.thread_time()
            residency.review(now)
            spent[now] = time.thread_time() - started
            self.next_review = Review(now + int(max(residency.rest, 0.1) * SECOND), 0, 1 << 62)

    engine.tier.manager = Timed()
    for batch in batches_of(np.concatenate([np.arange(count), drawn]), rate):
        engine.process(batch)
    last = [seconds for then, seconds in spent.items() if then > engine.now - 10 * SECOND]
    share = 100 * (sum(last) / 10 + _write_back_time(engine, drawn[-rate:]) / 5)
    return Row(f"the residency loop, {count:,} flows", share, 5, "limit", "% of a core", True)


def _write_back_time(engine: Engine, flows: Column) -> float:
    """After a batch that changes nearly every resident entry."""
    assert engine.tier is not None
    write_back, times = engine.tier.write_back, []

    def timed() -> None:
        started = time.thread_time()
        write_back()
        times.append(time.thread_time() - started)

    engine.tier.write_back = timed  # type: ignore[method-assign]
    engine.process(next(batches_of(flows, chunk=len(flows))))
    return times[0]
