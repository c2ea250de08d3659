"""v1model's hash algorithms, with the results that bmv2 gives."""

from typing import Any

from dataplane.language.bits import u8, u16, u32, u64
from dataplane.language.state import hashing
from dataplane.language.state.crc import Crc
from dataplane.language.state.register import Register
from dataplane.language.v1model.headers import span_of
from dataplane.language.v1model.phv import Phv

#: Fields, each with its width. A varbit's is the most bits that it has, as a negative number.
Data = tuple[tuple[int, int], ...]


def csum16(phv: Phv, data: Data, with_payload: bool = False) -> int:
    """The sum is modulo 0xffff, where 2**16 is 1, so each field is added whole."""
    packet, total, position = phv._packet, 0, 0
    for value, width in data:
        if width < 0:
            offset, count = span_of(value)
            total += packet._sum(offset, count) << (-position & 15)
            position += 8 * count
        else:
            position += width
            total += (u32(value) + (value >> 32) if width > 32 else value) << (-position & 15)
    if with_payload:
        total += packet._sum(phv._cursor, packet.captured_length - phv._cursor) << (-position & 15)
    total = u32(total) + (total >> 32)
    total = u16(total) + (total >> 16)
    total = u16(total) + (total >> 16)
    return u16(~(total + (total >> 16)))


class Random:
    """It follows from the run's seed."""

    def __init__(self) -> None:
        self._hash, self._drawn = hashing.Hash(u64), Register(u64)

    def between(self, low: int, high: int) -> int:
        drawn = self._drawn[0]
        self._drawn[0] = drawn + 1
        number, count = self._hash(drawn) << 32 | self._hash(u64(~drawn)), u64(high - low + 1)
        return u64(low + number % count) if count else number


class Hash:
    """By a member of `HashAlgorithm`."""

    def __init__(self, algorithm: str) -> None:
        self._algorithm = algorithm = algorithm.removesuffix("_custom")
        self._crc: Any = Crc(algorithm) if algorithm.startswith("crc") else None
        self._random = Random() if algorithm == "random" else None

    def of(self, phv: Phv, data: Data) -> int:
        """The last byte is filled up with zeros."""
        if self._algorithm == "csum16":
            return csum16(phv, data)
        if self._random is not None:
            return self._random.between(0, u32(-1))
        state, pending, bits = (0 if self._crc is None else self._crc._initial, 0), 0, 0
        for value, width in data:
            if width < 0:
                state = self._absorb_varbit(phv, state, value, -width // 8)
            for high in tuple(range(width, 0, -32)):
                taken = min(high, 32)
                pending, bits = (
                    pending << taken | value >> high - taken & (1 << taken) - 1,
                    bits + taken,
                )
                for _ in tuple(range(bits // 8)):
                    bits -= 8
                    state = self._step(state, u8(pending >> bits))
                pending &= (1 << bits) - 1
        result, count = self._step(state, u8(pending << 8 - bits)) if bits else state
        if self._algorithm == "xor16" and count:
            return self._step((result, count), 0)[0]
        return result if self._crc is None else result ^ self._crc._final

    def _absorb_varbit(
        self, phv: Phv, state: tuple[int, int], varbit: int, most: int
    ) -> tuple[int, int]:
        offset, count = span_of(varbit)
        for place in range(most):
            if place >= count:
                break
            state = self._step(state, phv._packet.read(offset + place, u8))
        return state

    def _step(self, state: tuple[int, int], byte: int) -> tuple[int, int]:
        result, count = state
        if self._algorithm == "identity":
            return (u64(result << 8 | byte), count + 1) if count < 8 else state
        if self._algorithm == "xor16":
            return u16(result << 8 | result >> 8) ^ byte, count ^ 1
        return self._crc._step(result, byte), 0
