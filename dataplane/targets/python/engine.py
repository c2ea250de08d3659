"""The reference engine. The compiler only checks the NF here; none of its output runs."""

import ctypes
from collections import Counter

from dataplane.compiler import ir
from dataplane.language.function import NetworkFunction, run
from dataplane.language.packets import copies
from dataplane.language.verdicts import forward
from dataplane.ports.batch import FORWARD, Batch, Copy
from dataplane.ports.copies import spare_scale
from dataplane.targets.engine import LATEST_TIME, Engine


class PythonEngine(Engine):
    one_worker_because = "the python target has no others"

    def __init__(self, nf: NetworkFunction, program: ir.Program, seed: int) -> None:
        super().__init__(nf, program, seed)
        self._packet = nf.packet_class()()
        self._drops: Counter[str] = Counter()

    def process_on_host(self, batch: Batch) -> None:
        spare_used = 0
        for descriptor in batch:
            self.advance(descriptor.time + batch.time_shift)
            packet = self._packet
            packet._begin(
                descriptor.data, descriptor.wire, self.now, descriptor.link, descriptor.ingress
            )
            length = packet.length
            verdict = run(self.nf, packet) if packet._parse_frame() else forward()
            descriptor.verdict, descriptor.way = self._code_of(verdict.reason), verdict._way
            batch.give_copies(descriptor, list(map(self._listed, packet._copies.made)))
            if verdict.reason is not None:
                self._drops[verdict.reason] += 1
                continue
            if len(packet._data) > descriptor.captured:
                descriptor.address = (
                    batch.spare(0, spare_scale(self.program.most_copies)) + spare_used
                )
                spare_used += len(packet._data)
            wire = length if packet._copies.made else descriptor.wire
            descriptor.wire = max(wire + packet.length - length, 0)
            descriptor.captured = len(packet._data)
            ctypes.memmove(descriptor.address, bytes(packet._data), len(packet._data))

    def _code_of(self, reason: str | None) -> int:
        return FORWARD if reason is None else self.reasons.index(reason) + 1

    def _listed(self, copy: copies.Copy) -> Copy:
        way = copy.mark & copies.WAY
        return Copy(bytes(copy.data), copy.length, way, self._code_of(copy.reason))

    def host_drops(self) -> dict[str, int]:
        return dict(self._drops)

    @property
    def now(self) -> int:
        return self.context.now

    def advance(self, time: int) -> None:
        self.context.now = max(self.now, min(time, LATEST_TIME))
        for table in self.program.tables:
            table._expire()
