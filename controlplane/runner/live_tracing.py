"""`lateen trace`: tracing the next packets that a filter matches."""

import ctypes
import functools
import time
from collections.abc import Callable
from dataclasses import replace
from ipaddress import ip_network

from controlplane.api import control_pb2 as pb
from controlplane.runtime.runtime import Runtime
from dataplane import LateenError
from dataplane.admission.program import REASONS
from dataplane.native.fence import fence
from dataplane.native.library import Library, libc_address
from dataplane.ports.batch import DESCRIPTOR_SIZE, Batch, Descriptor
from dataplane.ports.columns import descriptor_array, frames_of, place_frames
from dataplane.ports.counts import PACKETS
from dataplane.ports.forwarding.tap_layout import DONE, FREE, SLOTS, WAITING, WAITS, Tap
from dataplane.trace import Trace

_SOURCE = """
from dataplane.ports.forwarding.native.tap import matches, run_tapped

__all__ = ["matches", "run_tapped"]
"""
#: A packet waits for its trace only below this rate, and for so many seconds in each second.
#: Any port's queue holds what comes meanwhile.
_QUIET, _PATIENCE = 10_000, 0.05
_MEASURING = 0.02


@functools.cache
def _library() -> Library:
    return Library("the packet tap", _SOURCE)


class LiveTracer:
    def __init__(self, runtime: Runtime, request: pb.TracePacketsRequest, count: int) -> None:
        self._runtime, self._left = runtime, count
        self._taps = [
            _tap_for(request, runtime.wakeups, count) for _ in range(runtime.loop.workers)
        ]
        self._matches = _library().function("matches", 2)
        self._collected, self._early = [0] * len(self._taps), dict[int, Trace]()
        self._done: list[pb.TracedPacket] = []
        self._measured = time.monotonic(), runtime.counts()[PACKETS]
        if runtime.loop.is_compiled:
            time.sleep(_MEASURING)
            self._allow_waiting()
        runtime.loop.tap(_library().address("run_tapped"), list(map(ctypes.addressof, self._taps)))

    def close(self) -> None:
        for tap in self._taps:
            tap.patience = 0
        self._runtime.loop.tap(0, [0] * len(self._taps))

    def take(self) -> list[pb.TracedPacket]:
        done, self._done = self._done, []
        return done

    def work(self) -> bool:
        """Trace what the loop has copied. Return whether it has more, and so must not be called."""
        for worker, tap in enumerate(self._taps):
            while (stage := (copy := tap.copies[self._collected[worker] % SLOTS]).stage) != FREE:
                fence()
                if stage == WAITING and copy.is_traced:
                    break
                way = self._early.pop(worker, None)
                if way is None:
                    frame = bytes(copy.frame)[: copy.length]
                    way = self._runtime.trace(_batch_of(frame, copy.descriptor))
                    is_waiting = copy.stage == WAITING
                    fence()
                    if is_waiting:
                        self._early[worker], copy.is_traced = way, True
                        break
                assert copy.stage == DONE
                self._add(way, copy.verdict, is_late=not copy.is_traced)
                copy.is_traced = False
                fence()
                copy.stage = FREE
                self._collected[worker] += 1
        is_idle = [tap.copied for tap in self._taps] == self._collected
        if self._runtime.loop.is_compiled and is_idle and time.monotonic() > self._measured[0] + 1:
            self._allow_waiting()
        return not is_idle

    def run(self, run: Callable[[Batch], None], batch: Batch) -> None:
        """Packets that Python gives to the NF."""
        tap, first = self._taps[0], 0
        places = range(
            batch.table.address,
            batch.table.address + DESCRIPTOR_SIZE * batch.count,
            DESCRIPTOR_SIZE,
        )
        rows = [n for n, place in enumerate(places) if self._matches(ctypes.addressof(tap), place)]
        if tap.only_dropped:
            frames = frames_of(descriptor_array(batch)[rows])
            run(batch)
            dropped = (
                (batch.descriptors[row], frame) for row, frame in zip(rows, frames, strict=True)
            )
            for descriptor, frame in (pair for pair in dropped if pair[0].verdict and self._left):
                way = self._runtime.trace(_batch_of(frame, descriptor))
                self._add(way, descriptor.verdict, is_late=True)
            return
        for row in rows[: self._left]:
            run(batch.part(first, row))
            way = self._runtime.trace(batch.part(row, row + 1))
            run(batch.part(row, first := row + 1))
            self._add(way, batch.descriptors[row].verdict, is_late=False)
        run(batch.part(first, batch.count))

    def _add(self, way: Trace, verdict: int, *, is_late: bool) -> None:
        """Its verdict is the one that the packet really got."""
        reason = [None, *self._runtime.engine.reasons, *REASONS][verdict]
        if reason != way.reason:
            way = replace(
                way, verdict="drop" if reason else "forward", reason=reason, at="", source=""
            )
        way.time = self._runtime.date_of(way.time or self._runtime.now)
        if self._left:
            self._left -= 1
            self._done.append(pb.TracedPacket(trace_json=replace(way, is_late=is_late).as_json()))

    def _allow_waiting(self) -> None:
        (then, before), packets = self._measured, self._runtime.counts()[PACKETS]
        self._measured = time.monotonic(), packets
        is_quiet = packets - before < _QUIET * (time.monotonic() - then)
        for tap in self._taps:
            tap.patience = round(_PATIENCE * 1e6 / WAITS) * is_quiet


def _tap_for(request: pb.TracePacketsRequest, wake: int, count: int) -> Tap:
    tap = Tap(only_dropped=request.dropped, most=count, wake=wake)
    tap.usleep, tap.eventfd_write = map(libc_address, ("usleep", "eventfd_write"))
    tap.port = request.port if request.HasField("port") else -1
    tap.protocol = request.protocol if request.HasField("protocol") else -1
    if request.host:
        try:
            hosts = ip_network(request.host.strip().strip("[]"), strict=False)
        except ValueError:
            raise LateenError(
                f"a host is an address or a prefix, not {request.host!r:.80}"
            ) from None
        tap.host_size = size = hosts.max_prefixlen // 8
        tap.host[:size], tap.mask[:size] = hosts.network_address.packed, hosts.netmask.packed
    return tap


def _batch_of(frame: bytes, descriptor: Descriptor) -> Batch:
    batch = Batch(1, len(frame))
    batch.count, batch.descriptors[0] = 1, descriptor
    place_frames(batch, [frame], batch.data.address)
    return batch
