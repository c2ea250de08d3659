"""Injected packets, from a request to a batch and back."""

from collections.abc import Sequence

import numpy as np

from controlplane.api import MAX_INJECTED_FRAMES
from controlplane.api import control_pb2 as pb
from dataplane import SECOND, LateenError, Link
from dataplane.ports.batch import FORWARD, Batch
from dataplane.ports.columns import descriptor_array, frames_of, place_frames

# No entry idles for longer, so a damaged timestamp need not move the clock any further.
_LONGEST_GAP = 25 * 86400 * SECOND


def batch_of(request: pb.InjectRequest, now: int | None) -> Batch:
    """The packets' times go on from `now`. Without it, each arrives at the NF's present time."""
    frames, count = list(request.frames), len(request.frames)
    if count > MAX_INJECTED_FRAMES:
        raise LateenError(f"a request has at most {MAX_INJECTED_FRAMES:,} frames")
    for name in ("times_ns", "link_types", "wire_lengths"):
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


def response_to(batch: Batch, reasons: Sequence[str], verdicts_only: bool) -> pb.InjectResponse:
    descriptors = descriptor_array(batch)
    response = pb.InjectResponse(verdicts=descriptors["verdict"].tolist(), reasons=reasons)
    if not verdicts_only:
        response.frames.extend(frames_of(descriptors))
        response.wire_lengths.extend(descriptors["wire"].tolist())
    return response


def count_dropped(batch: Batch) -> int:
    return int((descriptor_array(batch)["verdict"] != FORWARD).sum())


def frames_with(batch: Batch, verdict: int) -> list[bytes]:
    descriptors = descriptor_array(batch)
    return frames_of(descriptors[descriptors["verdict"] == verdict])
