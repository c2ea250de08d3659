"""A deployment in the place of an engine, so that a capture can be replayed through it."""

from collections import Counter

import numpy as np

from controlplane.api import control_pb2 as pb
from controlplane.client import Client
from dataplane import LateenError
from dataplane.ports.batch import Batch
from dataplane.ports.columns import descriptor_array, frames_of, place_frames


class RemoteEngine:
    workers = 1
    # The deployment fits the packets' times to its own clock.
    now = 0
    completed_on_nic = 0

    def __init__(self, client: Client, name: str, *, wants_frames: bool) -> None:
        self._client = client
        self._name = name
        self._wants_frames = wants_frames
        deployment = client.deployment(name)
        self.target, self.resizes = deployment.target, deployment.resizes
        self._latest: int | None = None
        self._drops: Counter[str] = Counter()

    def process(self, batch: Batch) -> None:
        descriptors = descriptor_array(batch)
        times = descriptors["time"].tolist()
        request = pb.InjectRequest(
            deployment=self._name,
            frames=frames_of(descriptors),
            times_ns=times,
            previous_time_ns=self._latest,
            link_types=descriptors["link"].tolist(),
            wire_lengths=descriptors["wire"].tolist(),
            verdicts_only=not self._wants_frames,
        )
        response = self._client._inject(request)
        self.completed_on_nic += response.on_nic
        if times:
            self._latest = max(*times, self._latest or 0)
        descriptors["verdict"] = list(response.verdicts)
        counts = np.bincount(descriptors["verdict"]).tolist()[1:]
        self._drops += Counter(dict(zip(response.reasons, counts, strict=False)))
        if self._wants_frames:
            self._take_frames(batch, response)

    def drops(self) -> dict[str, int]:
        return dict(self._drops)

    def _take_frames(self, batch: Batch, response: pb.InjectResponse) -> None:
        descriptors = descriptor_array(batch)
        if self.resizes:
            place_frames(batch, list(response.frames), batch.spare())
            descriptors["wire"] = list(response.wire_lengths)
            return
        starts = (descriptors["address"] - batch.data.address).tolist()
        for start, size, frame in zip(
            starts, descriptors["captured"].tolist(), response.frames, strict=True
        ):
            if len(frame) != size:
                raise LateenError(f"`{self._name}` was updated to an NF that resizes packets")
            batch.data.view[start : start + size] = frame
