"""Cyclic redundancy checks."""

from typing import Any, NamedTuple

from dataplane.errors import LateenError, did_you_mean
from dataplane.language.bits import Bits, bits, u8, u64
from dataplane.language.packets.packet import Packet
from dataplane.language.state.register import Register
from dataplane.language.state.scanning import CHUNK, CHUNKS, Scanner


class CrcModel(NamedTuple):
    """As in the catalogue of parametrised CRC algorithms. The polynomial lacks its top bit."""

    width: int
    polynomial: int
    initial: int = 0
    is_reflected: bool = False
    final_xor: int = 0


_MODELS = {
    "crc8": CrcModel(8, 0x07),
    "crc16": CrcModel(16, 0x8005, 0, True),
    "crc16-ccitt": CrcModel(16, 0x1021, 0xFFFF),
    "crc16-xmodem": CrcModel(16, 0x1021),
    "crc16-x25": CrcModel(16, 0x1021, 0xFFFF, True, 0xFFFF),
    "crc16-modbus": CrcModel(16, 0x8005, 0xFFFF, True),
    "crc32": CrcModel(32, 0x04C11DB7, 0xFFFF_FFFF, True, 0xFFFF_FFFF),
    "crc32c": CrcModel(32, 0x1EDC6F41, 0xFFFF_FFFF, True, 0xFFFF_FFFF),
}


class Crc(Scanner):
    def __init__(self, model: str | CrcModel = "crc32") -> None:
        if isinstance(model, str):
            if (name := model.strip().lower().replace("_", "-")) not in _MODELS:
                raise LateenError(f"there is no CRC `{model}`. {did_you_mean(name, _MODELS)}")
            model = _MODELS[name]
        width = model.width
        if not 8 <= width <= 64 or (model.polynomial | model.initial | model.final_xor) >> width:
            raise LateenError("a CRC has 8 to 64 bits, and its numbers must fit them")
        self._kind, self._width, self._final = bits(width), width, model.final_xor
        self._is_reflected = model.is_reflected
        self._initial = _reflected(model.initial, width) if model.is_reflected else model.initial
        self._table = Register.of(self._kind, [_remainder(model, byte) for byte in range(256)])

    def of(self, kind: Any, value: Any) -> int:
        """Of an integer's or a record's bytes, in network order. Each field takes whole bytes."""
        return self._absorb(self._initial, kind, value) ^ self._final

    def scan(self, packet: Packet, start: int, end: int) -> int:
        """Of the captured bytes between two offsets."""
        packet._settle()
        crc, count = self._initial, min(end, packet.captured_length) - start
        for chunk in range(0, CHUNK * CHUNKS, CHUNK):
            if chunk >= count:
                break
            for step in range(CHUNK):
                if chunk + step >= count:
                    break
                crc = self._step(crc, packet.read(start + chunk + step, u8))
        return crc ^ self._final

    def describe(self) -> str:
        return f"Crc of {self._width} bits"

    def _absorb(self, crc: int, kind: Any, value: Any) -> int:
        if not isinstance(kind, Bits):
            for name, field in kind._fields.items():
                crc = self._absorb(crc, field, getattr(value, name))
            return crc
        if kind.width > 64:
            return self._absorb(self._absorb(crc, u64, u64(value >> 64)), u64, u64(value))
        size = (kind.width + 7) // 8
        for place in range(size):
            crc = self._step(crc, u8(kind(value) >> 8 * (size - 1 - place)))
        return crc

    def _step(self, crc: int, byte: int) -> int:
        if self._is_reflected:
            return self._kind(self._table[u8(crc ^ byte)] ^ crc >> 8)  # type: ignore[no-any-return]
        return self._kind(self._table[u8(crc >> self._width - 8 ^ byte)] ^ crc << 8)  # type: ignore[no-any-return]


def _reflected(value: int, width: int) -> int:
    return int(f"{value:0{width}b}"[::-1], 2)


def _remainder(model: CrcModel, byte: int) -> int:
    width = model.width
    crc = (_reflected(byte, 8) if model.is_reflected else byte) << width - 8
    for _ in range(8):
        crc = (crc << 1 ^ model.polynomial * (crc >> width - 1)) % (1 << width)
    return _reflected(crc, width) if model.is_reflected else crc
