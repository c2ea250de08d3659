"""A deployment in the place of an engine, so that a capture can be replayed through it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from controlplane.api import control_pb2 as pb
from controlplane.client import Client
from dataplane import LateenError
from dataplane.language.port_map import PortMap
from dataplane.ports.batch import Batch, Copy
from dataplane.ports.columns import descriptor_array, frames_of, place_frames
from dataplane.trace import Trace


class RemoteEngine:
    workers = 1
    # The deployment fits the packets' times to its own clock.
    now = 0
    completed_on_nic = 0

    def __init__(
        self,
        client: Client,
        name: str,
        *,
        wants_frames: bool,
        traced: Iterable[int] = (),
        has_ports: bool = False,
    ) -> None:
        """`traced` has packets' numbers, counting from 1. Their ports count if it `has_ports`."""
        self._traced, self._seen = sorted(set(traced)), 0
        self.traces: dict[int, Trace] = {}
        #: As the last response had them.
        self.reasons: list[str] = []
        self._client = client
        self._name = name
        self._wants_frames = wants_frames
        deployment = client.deployment(name)
        self.target, self.resizes = deployment.target, deployment.resizes
        self._has_ports, self.has_ways = has_ports, False
        roles = [port.role for port in deployment.ports]
        self.ports = PortMap(roles, is_live=bool(roles), is_routed=deployment.routed)
        self._latest: int | None = None
        self._drops: Counter[str] = Counter()

    def process(self, batch: Batch) -> None:
        descriptors = descriptor_array(batch)
        times = descriptors["time"].tolist()
        first, self._seen = self._seen + 1, self._seen + batch.count
        places = [number - first for number in self._traced if first <= number <= self._seen]
        request = pb.InjectRequest(
            trace=places,
            deployment=self._name,
            frames=frames_of(descriptors),
            times_ns=times,
            previous_time_ns=self._latest,
            link_types=descriptors["link"].tolist(),
            wire_lengths=descriptors["wire"].tolist(),
            ports=descriptors["ingress"].tolist() * self._has_ports,
            verdicts_only=not self._wants_frames,
        )
        response = self._client._inject(request)
        self.reasons[:] = response.reasons
        for place, text in zip(places, response.traces_json, strict=True):
            self.traces[first + place] = replace(Trace.from_json(text), time=times[place])
        self.completed_on_nic += response.on_nic
        if times:
            self._latest = max(*times, self._latest or 0)
        descriptors["verdict"] = list(response.verdicts)
        self.has_ways |= bool(response.ways)
        descriptors["way"] = list(response.ways) or 0
        descriptors["ingress"] *= self._has_ports or not self.ports.is_live
        for row, copies in groupby(response.copies, lambda copy: copy.of):
            own = [Copy(each.frame, each.wire_length, each.way, each.verdict) for each in copies]
            batch.give_copies(batch.descriptors[row], own)
        counts = np.bincount(descriptors["verdict"]).tolist()[1:]
        self._drops += Counter(dict(zip(response.reasons, counts, strict=False)))
        if self._wants_frames:
            self._take_frames(batch, response)

    def passage(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            self.process(batch)
            yield batch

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
