"""Counters, meters, registers and value sets."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from finsy.proto import p4r
from grpc import StatusCode

from controlplane.api.errors import ControlError
from controlplane.p4runtime.entity import to_bytes
from controlplane.p4runtime.v1model.entities import Entities, check_modify
from controlplane.p4runtime.v1model.messages import decode_match, encode_match, number_in
from dataplane import LateenError, NoRoomError
from dataplane.language.state.counters import Count
from dataplane.language.state.meters import check_rates
from dataplane.language.v1model.externs import Counter, Meter, Register
from dataplane.language.v1model.integers import signed
from dataplane.language.v1model.names import Field
from dataplane.language.v1model.tables import ValueSet
from dataplane.p4.control.pipeline import UNSET, Rates
from dataplane.p4.control.storage import register_of

_LARGEST = (1 << 63) - 1


def decode_count(data: p4r.CounterData) -> Count:
    if min(data.packet_count, data.byte_count) < 0:
        raise LateenError("a count cannot be negative")
    return Count(data.packet_count, data.byte_count)


def encode_count(counter: Counter, count: Count, data: p4r.CounterData) -> None:
    data.packet_count = min(count.packets, _LARGEST) * ("packets" in counter.unit)
    data.byte_count = min(count.bytes, _LARGEST) * ("bytes" in counter.unit)


def decode_rates(message: Any, name: str) -> Rates | None:
    if not message.HasField(name):
        return None
    config = getattr(message, name)
    if config.eburst:
        raise LateenError("a two-rate meter has no `eburst`")
    rates = config.cir, config.cburst, config.pir, config.pburst
    check_rates(*rates)
    return rates


def encode_rates(rates: Rates | None, config: p4r.MeterConfig) -> None:
    if rates:
        config.cir, config.cburst, config.pir, config.pburst = rates


class _Arrays(Entities):
    kind: ClassVar[type]
    #: The field of a message that has the array's id.
    id_field: ClassVar[str]

    def write(self, verb: int, message: Any) -> None:
        check_modify(verb)
        array = self.catalog.find(self.kind, getattr(message, self.id_field))
        for index in _indexes(array, message):
            self._put(array, index, message)

    def read(self, query: Any) -> Iterator[Any]:
        wanted = getattr(query, self.id_field)
        if query.HasField("index") and not wanted:
            raise LateenError("a read without an id takes no index")
        for array in self.catalog.matching(self.kind, wanted):
            for index in _indexes(array, query) if wanted or not _is_direct(array) else ():
                message = type(query)(**{self.id_field: self.catalog.id_of(array)})
                message.index.index = index
                self._get(array, index, message)
                yield message

    def clear(self) -> None:
        for array in self.catalog.matching(self.kind, 0):
            state, zero = self._state_and_zero(array)
            values = register_of(state).array().view(np.uint8).reshape(array.size, -1)
            for index in np.flatnonzero(values.any(axis=1)).tolist():
                self.storage.put(state, (index,), zero)

    @abstractmethod
    def _put(self, array: Any, index: int, message: Any) -> None: ...

    @abstractmethod
    def _get(self, array: Any, index: int, message: Any) -> None: ...

    @abstractmethod
    def _state_and_zero(self, array: Any) -> tuple[Any, Any]: ...


def _is_direct(array: Any) -> bool:
    return getattr(array, "is_direct", False)


def _indexes(array: Any, message: Any) -> range:
    if _is_direct(array):
        raise LateenError(f"`{array.name}` is direct, so it is reached through its table's entries")
    if not message.HasField("index"):
        return range(array.size)
    if (index := message.index.index) < 0:
        raise LateenError("an index cannot be negative")
    if index >= array.size:
        raise ControlError(
            StatusCode.OUT_OF_RANGE, f"`{array.name}` has the indexes 0 to {array.size - 1}"
        )
    return range(index, index + 1)


class Counters(_Arrays):
    kind, id_field = Counter, "counter_id"

    def _put(self, array: Counter, index: int, message: p4r.CounterEntry) -> None:
        if message.HasField("data"):
            self.storage.put(array.counts, (index,), decode_count(message.data))

    def _get(self, array: Counter, index: int, message: p4r.CounterEntry) -> None:
        encode_count(array, self.storage.get(array.counts, (index,)), message.data)

    def _state_and_zero(self, array: Counter) -> tuple[Any, Any]:
        return array.counts, Count()


class Meters(_Arrays):
    kind, id_field = Meter, "meter_id"

    def _put(self, array: Meter, index: int, message: p4r.MeterEntry) -> None:
        if message.HasField("counter_data"):
            raise ControlError(StatusCode.UNIMPLEMENTED, "a meter does not count by colour")
        self.pipeline.set_rates(array, index, decode_rates(message, "config"))

    def _get(self, array: Meter, index: int, message: p4r.MeterEntry) -> None:
        encode_rates(self.pipeline.rates_of(array, index), message.config)

    def _state_and_zero(self, array: Meter) -> tuple[Any, Any]:
        return array.rates, UNSET


class Registers(_Arrays):
    kind, id_field = Register, "register_id"

    def _put(self, array: Register, index: int, message: p4r.RegisterEntry) -> None:
        given, field = message.data.bitstring, Field(array.name, array.width)
        number = int.from_bytes(given, signed=True)
        if array.is_signed and -(field.ones + 1 >> 1) <= number < 0:
            given = to_bytes(number & field.ones)
        self.storage.put(array.values, (index,), number_in(field, given))

    def _get(self, array: Register, index: int, message: p4r.RegisterEntry) -> None:
        number = self.storage.get(array.values, (index,))
        if array.is_signed:
            number = signed(number, array.width)
            message.data.bitstring = number.to_bytes(
                max(number, ~number).bit_length() // 8 + 1, signed=True
            )
        else:
            message.data.bitstring = to_bytes(number)

    def _state_and_zero(self, array: Register) -> tuple[Any, Any]:
        return array.values, 0


class ValueSets(Entities):
    def write(self, verb: int, message: p4r.ValueSetEntry) -> None:
        check_modify(verb)
        values = self.catalog.find(ValueSet, message.value_set_id)
        matches = {decode_match(values.keys, member.match) for member in message.members}
        if len(matches) > values.size:
            raise NoRoomError(f"`{values.name}` holds {values.size:,} values")
        self._empty(values)
        for match in matches:
            self.pipeline.put_value(values, match)

    def read(self, query: p4r.ValueSetEntry) -> Iterator[p4r.ValueSetEntry]:
        for values in self.catalog.matching(ValueSet, query.value_set_id):
            message = p4r.ValueSetEntry(value_set_id=self.catalog.id_of(values))
            for match in self.pipeline.values_in(values):
                encode_match(values.keys, match, message.members.add().match)
            yield message

    def clear(self) -> None:
        for values in self.catalog.matching(ValueSet, 0):
            self._empty(values)

    def _empty(self, values: ValueSet) -> None:
        for match in self.pipeline.values_in(values):
            self.pipeline.put_value(values, match, is_there=False)
