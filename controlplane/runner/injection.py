"""Injected packets, from a request to a batch and back."""

from collections.abc import Callable

import numpy as np

from controlplane.api import MAX_INJECTED_FRAMES
from controlplane.api import control_pb2 as pb
from controlplane.runtime.runtime import Runtime
from controlplane.runtime.tracing import Tracer
from dataplane import SECOND, LateenError, Link
from dataplane.ports.batch import FIRST_PORT, FORWARD, HAS_COPIES, Batch
from dataplane.ports.columns import descriptor_array, frames_of, place_frames
from dataplane.ports.counts import FORWARDED, PACKETS
from dataplane.ports.departures import count_copies

# No entry idles for longer, so a damaged timestamp need not move the clock any further.
_LONGEST_GAP = 25 * 86400 * SECOND
MAX_TRACED = 1000


def inject(
    runtime: Runtime, request: pb.InjectRequest, run: Callable[[Batch], None]
) -> tuple[pb.InjectResponse, list[bytes]]:
    """Return the response, and the frames that are for a P4Runtime controller."""
    batch = _batch_of(request, None if runtime.is_live else runtime.now)
    for port in set(request.ports):
        runtime.engine.ports.require(port)
    descriptor_array(batch)["ingress"] = list(request.ports) or FIRST_PORT * (not runtime.is_live)
    before = runtime.engine.completed_on_nic
    if len(request.trace) > MAX_TRACED or max(request.trace, default=-1) >= batch.count:
        raise LateenError(f"`trace` has the places of up to {MAX_TRACED:,} of the frames")
    tracer = Tracer(run, runtime.trace, (place + 1 for place in request.trace))
    runtime.process_whole(batch, tracer.process)
    descriptors = descriptor_array(batch)
    verdicts = descriptors["verdict"]
    response = pb.InjectResponse(verdicts=verdicts.tolist(), reasons=runtime.engine.reasons)
    response.traces_json.extend(tracer.traces[place + 1].as_json() for place in request.trace)
    if not runtime.loop.is_compiled:
        response.on_nic = runtime.engine.completed_on_nic - before
    if not request.verdicts_only:
        response.frames.extend(frames_of(descriptors))
        response.wire_lengths.extend(descriptors["wire"].tolist())
    _add_ways(response, batch, wants_frames=not request.verdicts_only)
    runtime.other_counts += count_copies(batch, runtime.engine.reasons)
    runtime.other_counts.update({PACKETS: batch.count, FORWARDED: int((verdicts == FORWARD).sum())})
    return response, packet_ins(runtime, batch)


def _add_ways(response: pb.InjectResponse, batch: Batch, *, wants_frames: bool) -> None:
    if (ways := descriptor_array(batch)["way"]).any():
        response.ways.extend((ways & HAS_COPIES - 1).tolist())
    for row in np.flatnonzero(ways & HAS_COPIES).tolist():
        for data, wire, way, verdict in batch.copies_of(batch.descriptors[row]):
            frame = data * wants_frames
            response.copies.add(of=row, frame=frame, wire_length=wire, way=way, verdict=verdict)


def packet_ins(runtime: Runtime, batch: Batch) -> list[bytes]:
    descriptors = descriptor_array(batch)
    verdict, copied = runtime.packet_in or -1, batch if batch.copies else ()
    copies = [
        each.data
        for packet in copied
        for each in batch.copies_of(packet)
        if each.verdict == verdict
    ]
    return copies + frames_of(descriptors[descriptors["verdict"] == verdict])


def _batch_of(request: pb.InjectRequest, now: int | None) -> Batch:
    """The packets' times go on from `now`. Without it, each arrives at the NF's present time."""
    frames, count = list(request.frames), len(request.frames)
    if count > MAX_INJECTED_FRAMES:
        raise LateenError(f"a request has at most {MAX_INJECTED_FRAMES:,} frames")
    for name in ("times_ns", "link_types", "wire_lengths", "ports"):
        if len(getattr(request, name)) not in (0, count):
            raise LateenError(f"`{name}` must be empty, or have a number for each frame")
    if max(request.link_types, default=0) > 0xFFFF:
        raise LateenError("a link type is at most 65,535")
    batch = Batch(count, sum(map(len, frames)))
    batch.count = count
    place_frames(batch, frames, batch.data.address)
    descriptors = descriptor_array(batch)
    descriptors["link"] = list(request.link_types) or Link.ETHERNET
    descriptors["wire"] = np.maximum(list(request.wire_lengths) or 0, descriptors["captured"])
    if now is not None and request.times_ns:
        has_previous = request.HasField("previous_time_ns")
        times = [request.previous_time_ns if has_previous else request.times_ns[0]]
        latest = np.maximum.accumulate(np.array([*times, *request.times_ns]).clip(0))
        gaps = np.diff(latest).clip(0, _LONGEST_GAP)
        if gaps.sum(dtype=float) > 1 << 61:
            raise LateenError("these packets span more than 70 years")
        descriptors["time"] = now + np.cumsum(gaps)
    return batch
