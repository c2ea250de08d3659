"""`bench overload`: what established flows keep when the host tier is offered too much."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dataplane import SECOND, Link, TcpFlag
from dataplane.admission.policy import OverloadPolicy
from dataplane.ports.batch import Batch
from dataplane.ports.columns import descriptor_array
from nf.firewall import Firewall
from testbed import frames
from testbed.bench import data
from testbed.bench.rows import Row, needing_bpf
from testbed.frames import Column
from testbed.traffic import START, Traffic
from testbed.virtual import VirtualNode

log = logging.getLogger("lateen")

FLOODS = [
    "cic-syn.pcap",
    "amp.TCP.reflection.SYNACK.pcap",
    "amp.TCP.syn.optionallyACK.optionallysamePort.pcapng",
    "amp.UDP.snmp.src161.pcapng",
    "amp.dns.RRSIG.fragmented.pcap",
]
LOADS = (0.5, 1, 2, 5, 10)
FIREWALL = {"default": "allow", "midstream": True}
#: The host tier's packets a second; the established flows, and their share of that.
CAPACITY, FLOWS, ESTABLISHED = 50_000, 1000, 0.5
#: The seconds before the load comes, and for which it lasts.
CALM, SURGE = 0.3, 2
_TAIL_DROP = OverloadPolicy(shed=False)
_SNAP = 96


@dataclass
class Outcome:
    #: Of the established flows' packets during the surge.
    kept: float
    #: Packets a second that the surge's flows got through, without a flood's.
    goodput: float
    #: Seconds from the start of the surge.
    detected_after: float | None


def run(quick: bool) -> Iterator[Row]:
    from testbed.bench import slowed

    needing_bpf()
    seconds = 0.2 if quick else SURGE
    for target in ("xdp",) if quick else ("xdp", "soft"):
        log.info("Running %s in virtual time.", target)
        yield from _sweep(target, LOADS[-1:] if quick else LOADS, seconds)
        for path in [] if quick else data.captures("ddos", FLOODS):
            ours, plain = (
                surge(target, p, 10, seconds, path) for p in (OverloadPolicy(), _TAIL_DROP)
            )
            yield _kept(f"{target}, {path.stem[:20]} at 10 times", ours, plain)
    yield from slowed.run(quick)


def _sweep(target: str, loads: tuple[float, ...], seconds: float) -> Iterator[Row]:
    ours = [surge(target, OverloadPolicy(), load, seconds) for load in loads]
    for load, outcome in zip(loads, ours, strict=True):
        yield _kept(f"{target}, {load:g} times", outcome, surge(target, _TAIL_DROP, load, seconds))
    saturated = [
        outcome.goodput / 1e3 for load, outcome in zip(loads, ours, strict=True) if load >= 1
    ]
    case = f"{target}, least goodput from 1 to 10 times"
    yield Row(case, min(saturated), max(saturated), "its peak", "kpps", kind="emulated")
    delays = [outcome.detected_after for load, outcome in zip(loads, ours, strict=True) if load > 1]
    slowest = 1e3 * max(seconds if delay is None else delay for delay in delays)
    yield Row(f"{target}, slowest detection", slowest, 100, "limit", "ms", True, kind="emulated")


def _kept(case: str, ours: Outcome, plain: Outcome) -> Row:
    shares = 100 * ours.kept, 100 * plain.kept
    return Row(f"{case}, established", *shares, "tail drop", "% kept", kind="emulated")


def surge(
    target: str, policy: OverloadPolicy, load: float, seconds: float, flood: Path | None = None
) -> Outcome:
    """The rest of the load is new flows of one packet, or else the flood. The NIC holds 1%."""
    firewall = Firewall(Firewall.Config.model_validate(FIREWALL))
    node = VirtualNode(firewall, CAPACITY, policy, FLOWS // 100 if target == "xdp" else None)
    steady, rest = (
        int(ESTABLISHED * CAPACITY * (CALM + seconds)),
        int((load - ESTABLISHED) * CAPACITY * seconds),
    )
    random, start = np.random.default_rng(1), START + int(CALM * SECOND)
    parts = [
        established(np.arange(steady) % FLOWS),
        looped(flood, rest) if flood else new_flows(rest),
    ]
    times = [random.integers(START, start + int(seconds * SECOND), steady)]
    times.append(random.integers(start, start + int(seconds * SECOND), rest))
    batch, order = merged(parts, times)
    node.play(batch)
    if len(node.forwarded) + sum(node.drops().values()) != batch.count:
        raise AssertionError("some packets were neither forwarded nor counted as dropped")
    is_steady, during = order < steady, descriptor_array(batch)["time"] >= start
    got_through = np.zeros(batch.count, bool)
    got_through[node.forwarded] = True
    good = (got_through & during & (is_steady | (flood is None))).sum()
    # What is still queued when the surge ends takes longer.
    lasted = max(seconds, (node.host.now - start) / SECOND)
    detected = (node.levels[1][0] - start) / SECOND if node.levels[1:] else None
    return Outcome(float(got_through[is_steady & during].mean()), float(good / lasted), detected)


def established(numbers: Column, size: int = _SNAP) -> Column:
    flows = Traffic(packets=0, flows=FLOWS).numbered_flows(numbers)
    return _rows(flows, size)


def new_flows(count: int, size: int = _SNAP) -> Column:
    traffic = Traffic.model_validate(
        {"packets": 0, "flows": 16 * count + 1, "src": "100.64.0.0/10"}
    )
    return _rows(traffic.numbered_flows(np.arange(count)), size)


def merged(parts: list[Column], times: list[Column]) -> tuple[Batch, Column]:
    """Rows of frames, each part's in its order, as one batch; and the row that each came from."""
    rows, when = np.concatenate(parts), np.concatenate([np.sort(each) for each in times])
    order, batch = np.argsort(when, kind="stable"), Batch(len(rows), rows.size)
    batch.count = len(rows)
    frames.frame_array(batch)[:] = rows[order]
    packets = descriptor_array(batch)
    packets["address"] = batch.data.address + rows.shape[1] * np.arange(len(rows))
    packets["captured"] = packets["wire"] = rows.shape[1]
    packets["time"], packets["link"] = when[order], Link.ETHERNET
    return batch, order


def _rows(flows: frames.Flows, size: int) -> Column:
    if len(flows) == 0:
        return np.empty((0, size), np.uint8)
    sizes = np.full(len(flows), size)
    return frames.frame_array(frames.build(flows, sizes, 0 * sizes, TcpFlag.ACK)).copy()


def looped(path: Path, count: int) -> Column:
    """Its IPv4 packets' first bytes. It is brief, so it repeats, from other sources each time."""
    heads = [
        f.data[:_SNAP].ljust(_SNAP, b"\0")
        for f in data.frames_in(path)
        if f.data[12:14] == b"\x08\0"
    ]
    lap = np.frombuffer(b"".join(heads), np.uint8).reshape(-1, _SNAP)
    rows = lap[np.arange(count) % len(lap)]
    frames.field(rows, 26, 4)[:] += (np.arange(count) // len(lap) * 0x0101).astype(np.uint32)
    return rows
