"""Profiling traffic for the planner: a capture, or flows that are given as numbers."""

from collections.abc import Iterable, Iterator
from ipaddress import IPv4Network
from typing import Any, Literal

import numpy as np
from pydantic import Field

from controlplane.runtime.playback import Source, batches_of
from dataplane import NetworkFunction, Port, Settings, TcpFlag
from dataplane.compiler.pipeline import compile_nf
from dataplane.planner.workload import Workload
from dataplane.ports.batch import Batch
from dataplane.targets.soft.profiling.engine import ProbedEngine
from dataplane.targets.soft.profiling.profiler import Profiler
from testbed import frames
from testbed.traffic import START, Size, Traffic

_RATE, _OPENED_AT_ONCE = 10**7, 1 << 16
_FEWEST_PACKETS, _MOST_PACKETS = 100_000, 1_000_000


class Numbers(Settings):
    """Steady traffic: its flows are open already."""

    flows: int = Field(default=1000, ge=1, le=1 << 24)
    zipf: float = Field(default=0, ge=0, le=10)
    size: Size = 64
    #: Shares of the packets.
    new_flows: float = Field(default=0, ge=0, le=1)
    replies: float = Field(default=0, ge=0, le=1)
    protocol: Literal["tcp", "udp", "mixed"] = "mixed"
    dst: IPv4Network = Traffic.model_fields["dst"].default
    dst_port: Port = 80

    @property
    def traffic(self) -> Traffic:
        given: dict[str, Any] = {name: value for name, value in self if name != "new_flows"}
        # Uniform traffic begins with a packet of each flow, which is no random choice.
        given["zipf"] = self.zipf or 1e-9
        packets = min(max(4 * self.flows, _FEWEST_PACKETS), _MOST_PACKETS)
        return Traffic(packets=packets, rate=_RATE, churn=round(self.new_flows * _RATE), **given)

    def opening(self) -> Iterator[Batch]:
        traffic = self.traffic
        for first in range(0, self.flows, _OPENED_AT_ONCE):
            numbers = np.arange(first, min(first + _OPENED_AT_ONCE, self.flows))
            sizes, times = np.full(len(numbers), 64), np.full(len(numbers), START)
            yield frames.build(traffic.numbered_flows(numbers), sizes, times, TcpFlag.ACK)


def workload_of(
    nf: NetworkFunction, sources: Iterable[Source] | Numbers, seed: int = 0
) -> Workload | None:
    """None without packets. The NF is used up. Of long captures, the start stands for all."""
    engine = ProbedEngine(nf, compile_nf(nf), seed)
    if isinstance(sources, Numbers):
        for batch in sources.opening():
            engine.process(batch)
        sources = [sources.traffic.batches()]
    profiler = Profiler(engine, engine.footprint)
    profiler.begin()
    for batch in batches_of(engine, sources, []):
        if profiler.is_full:
            break
        engine.process(batch)
        batch.free()
    return Workload(engine.footprint, profiler.profile()) if profiler.packets else None
