"""Writing and listing entries over gRPC, beside `nft`, and what that does to live traffic."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address
from statistics import median
from typing import Any

import numpy as np

from controlplane.client import Table
from dataplane import Protocol, ip
from testbed.bench.loopback import Loopback
from testbed.bench.rows import Row
from testbed.bench.veths import FLOWS, Wire, rate_during
from testbed.lab.namespaces import Host, Lab
from testbed.lab.scenarios import PUBLIC

PACED_WRITES, BATCH = 200_000, 20_000
_MAP = "table ip bench { map sessions { type ipv4_addr . inet_service : ipv4_addr; }; }"


def run(quick: bool) -> Iterator[Row]:
    count, rounds = (BATCH, 1) if quick else (1_000_000, 9)
    with Lab() as lab:
        wire = Wire(lab, nftables=False)
        table = wire.client.table("nat", "sessions")
        rows = _sessions(table, count)
        short_pause = wire.client.update("nat", {"udp_timeout": 100}).pause_seconds
        nft_writing, nft_listing = _nft_seconds(lab.host("the peer"), rows)

        writing = _seconds(lambda: _write(table, rows))
        yield Row("writes, packed", count / writing / 1e3, count / nft_writing / 1e3, "nft", "k/s")
        texts = [dict(zip(rows.dtype.names, row, strict=True)) for row in rows[:BATCH].tolist()]
        as_text = BATCH / _seconds(lambda: table.put(texts)) / 1e3
        yield Row("writes, as text", as_text, count / nft_writing / 1e3, "nft", "k/s")
        listing = _seconds(lambda: _list(table, count))
        yield Row(f"listing {count:,} entries", listing, nft_listing, "nft", "s", True)
        pause = wire.client.update("nat", settings={"public": PUBLIC}).pause_seconds
        case = f"an update's pause, with {count:,} entries"
        yield Row(case, pause, short_pause, f"{FLOWS:,} entries", "s", lower_is_better=True)

        probes = 100 if quick else 2000
        alone = float(wire.latencies(probes, gap=0.0005).max())
        with ThreadPoolExecutor(1) as prober:
            probing = prober.submit(wire.latencies, probes, gap=0.0005)
            while not probing.done():
                _list(table, count)
        case, longest = "longest delay during listings", float(probing.result().max())
        yield Row(case, longest, alone, "no listing", "µs", lower_is_better=True)
        with wire.flooded():
            yield _slowing("nat, beside its sender", wire, table, rows[:PACED_WRITES], rounds)
    with Lab() as lab:
        loopback = Loopback(lab)
        table, rows = loopback.table, np.zeros(count, loopback.table.row_type)
        rows["key.low"] = np.arange(count)
        table.insert(rows)
        yield _slowing("limiter, in a loopback", loopback, table, rows[:PACED_WRITES], rounds)
        works = (lambda: _list(table, count), lambda: time.sleep(0.2))
        rates = [[rate_during(loopback.delivered, work) for work in works] for _ in range(rounds)]
        busy, quiet = map(median, zip(*rates, strict=True))
        yield Row("limiter, in a loopback, during listings", busy, quiet, "no listing", "Mpps")


def _sessions(table: Table, count: int) -> Any:
    rows, numbers = np.zeros(count, table.row_type), np.arange(count)
    remote, port = ip("100.64.0.0") + numbers, 1024 + numbers % 60_000
    sides = {
        "key": (ip("10.128.0.0") + numbers % 60_000, remote, port, 443),
        "reverse_key": (remote, ip(PUBLIC), 443, port),
    }
    for side, values in sides.items():
        for field, value in zip(("src", "dst", "src_port", "dst_port"), values, strict=True):
            rows[f"{side}.{field}"] = value
        rows[f"{side}.protocol"] = Protocol.TCP
    return rows


def _write(table: Table, rows: Any, rate: float = float("inf")) -> None:
    started = time.perf_counter()
    for first in range(0, len(rows), BATCH):
        table.insert(rows[first : first + BATCH])
        time.sleep(max(started + (first + BATCH) / rate - time.perf_counter(), 0))


def _list(table: Table, count: int) -> None:
    assert len(table.rows()) >= count, "entries are missing from the listing"


def _slowing(title: str, traffic: Wire | Loopback, table: Table, rows: Any, rounds: int) -> Row:
    """The forwarding rate while entries are inserted at a steady pace, and while none are."""
    quiet, busy, seconds = [], [], []

    def write() -> None:
        # A little faster, so that the measured pace is not short of the one that is wanted.
        seconds.append(_seconds(lambda: _write(table, rows, 1.02 * PACED_WRITES)))

    for _ in range(rounds):
        table.delete(rows)
        quiet.append(rate_during(traffic.delivered, lambda: time.sleep(len(rows) / PACED_WRITES)))
        busy.append(rate_during(traffic.delivered, write))
    case = f"{title}, at {len(rows) / median(seconds):,.0f} writes/s"
    return Row(case, median(busy), median(quiet), "no writes", "Mpps")


def _nft_seconds(host: Host, rows: Any) -> tuple[float, float]:
    """To add as many elements to a map, in batches of the same size, and to list them."""
    host.run(["nft", "-f", "-"], stdin=_MAP)
    ends = rows[["key.dst", "key.src_port", "key.src"]].tolist()
    elements = [f"{IPv4Address(dst)} . {port} : {IPv4Address(src)}" for dst, port, src in ends]
    scripts = [
        f"add element ip bench sessions {{ {', '.join(elements[first : first + BATCH])} }}"
        for first in range(0, len(elements), BATCH)
    ]
    writing = _seconds(lambda: [host.run(["nft", "-f", "-"], 300, script) for script in scripts])
    return writing, _seconds(lambda: host.run(["nft", "-n", "list map ip bench sessions"], 300))


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
