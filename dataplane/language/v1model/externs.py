"""v1model's registers, counters, meters and digests. An index past the end does nothing."""

from typing import Any

from dataplane.language.bits import bits
from dataplane.language.state import counters, meters, register
from dataplane.language.state.record_queue import RecordQueue
from dataplane.language.v1model.names import MAX_FIELD_BITS, Field, Named, record_of
from dataplane.language.v1model.phv import Phv


class Register(Named):
    def __init__(
        self, name: str, width: int, size: int, *, is_signed: bool = False, **naming: Any
    ) -> None:
        super().__init__(name, **naming)
        self.width, self.size, self.is_signed = width, size, is_signed
        self.values = register.Register[int](bits(width if width <= 64 else MAX_FIELD_BITS), size)

    def read(self, index: int) -> int:
        return self.values[index] if index < self.size else 0

    def write(self, index: int, value: int) -> None:
        if index < self.size:
            self.values[index] = value


class Counter(Named):
    """Without a `size` it is direct, and its table gives it one."""

    def __init__(self, name: str, unit: str, size: int = 0, **naming: Any) -> None:
        super().__init__(name, **naming)
        self.unit, self.is_direct = unit, not size
        self._make(size or 1)

    def count(self, phv: Phv, index: int) -> None:
        if index < self.size:
            self.counts.count(phv._packet, index)

    def _make(self, size: int) -> None:
        self.size, self.counts = size, counters.Counter(size)


class Meter(Named):
    """It gives green until its rates are set. Without a `size` it is direct."""

    def __init__(self, name: str, unit: Any, size: int = 0, **naming: Any) -> None:
        super().__init__(name, **naming)
        self.unit, self.is_direct = unit, not size
        self._make(size or 1)

    def execute(self, phv: Phv, index: int) -> int:
        if index < self.size and self.rates._limits[index].is_set:
            return self.rates._mark(phv._packet.time, phv._packet.length, index)
        return meters.Color.GREEN

    def _make(self, size: int) -> None:
        self.size = size
        self.rates = meters.Meter(meters.Rate(meters.MAX_RATE), size=size, unit=self.unit)


class Digest(Named):
    def __init__(self, name: str, fields: list[Field], **naming: Any) -> None:
        super().__init__(name, **naming)
        self.fields, self._record = fields, record_of(name, fields)
        self.records = RecordQueue(self._record)

    def send(self, *values: int) -> None:
        self.records.emit(self._record(*values))


class ControllerHeader(Named):
    """`packet_in` or `packet_out`: it comes first in a frame on the CPU port."""

    def __init__(self, name: str, fields: list[Field], type_name: str, **naming: Any) -> None:
        super().__init__(name, **naming)
        self.fields, self.type_name = fields, type_name
