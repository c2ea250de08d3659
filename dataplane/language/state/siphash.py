"""SipHash-2-4: a keyed hash whose values cannot be guessed without the key."""

from hashlib import sha256
from typing import Any

from dataplane.errors import LateenError
from dataplane.language.bits import Bits, u8, u64
from dataplane.language.packets.checksums import swapped
from dataplane.language.packets.packet import Packet
from dataplane.language.state.base import Context
from dataplane.language.state.hashing import scramble
from dataplane.language.state.register import Register
from dataplane.language.state.scanning import CHUNK, Scanner

_Words = tuple[int, int, int, int]
#: "somepseudorandomlygeneratedbytes"
_INITIAL = 0x736F6D6570736575, 0x646F72616E646F6D, 0x6C7967656E657261, 0x7465646279746573


class SipHash(Scanner):
    """It gives 64 bits. Without a `secret` of 16 bytes, it derives one from the run's seed."""

    def __init__(self, secret: bytes | None = None) -> None:
        if secret is not None and not (isinstance(secret, bytes) and len(secret) == 16):
            raise LateenError("a SipHash's secret is 16 bytes")
        # In a register, so that it is in no generated code and no cache.
        self._key, self._has_secret = Register(u64, 2), secret is not None
        if secret is not None:
            self._key._write_bytes(0, secret)

    def of(self, kind: Any, value: Any) -> int:
        """Of an integer or a record. Each field is 8 little-endian bytes, or two such halves."""
        state, size = _absorb(self._begin(), 0, kind, value)
        return _finish(state, size, 0)

    def scan(self, packet: Packet, start: int, end: int) -> int:
        """Of the captured bytes between two offsets."""
        packet._settle()
        state, size = self._begin(), max(min(min(end, packet.captured_length) - start, 0xFFFF), 0)
        for chunk in range(0, 2 * 8 * CHUNK, 8 * CHUNK):
            for place in range(0, 8 * CHUNK, 8):
                if chunk + place + 8 > size:
                    break
                state = _compress(state, swapped(packet.read(start + chunk + place, u64), 8))
        rest = 0
        for place in range(7):
            if place < size & 7:
                rest |= packet.read(start + (size & ~7) + place, u8) << 8 * place
        return _finish(state, size, rest)

    def _begin(self) -> _Words:
        first, second = self._key[0], self._key[1]
        return first ^ _INITIAL[0], second ^ _INITIAL[1], first ^ _INITIAL[2], second ^ _INITIAL[3]

    def _start(self, context: Context) -> None:
        super()._start(context)
        if not self._has_secret:
            context.seed = scramble(context.seed + 1)
            self._key._write_bytes(0, sha256(context.seed.to_bytes(8)).digest()[:16])


def _absorb(state: _Words, size: int, kind: Any, value: Any) -> tuple[_Words, int]:
    if not isinstance(kind, Bits):
        for name, field in kind._fields.items():
            state, size = _absorb(state, size, field, getattr(value, name))
        return state, size
    if kind.width > 64:
        state, size = _compress(state, u64(value >> 64)), size + 8
    return _compress(state, u64(kind(value))), size + 8


def _compress(state: _Words, word: int) -> _Words:
    a, b, c, d = _round(_round((state[0], state[1], state[2], state[3] ^ word)))
    return a ^ word, b, c, d


def _finish(state: _Words, size: int, rest: int) -> int:
    a, b, c, d = _compress(state, u64(u8(size) << 56 | rest))
    a, b, c, d = _round(_round(_round(_round((a, b, c ^ 0xFF, d)))))
    return a ^ b ^ c ^ d


def _round(state: _Words) -> _Words:
    a, b, c, d = state
    a, c = u64(a + b), u64(c + d)
    b, d = _rotated(b, 13) ^ a, _rotated(d, 16) ^ c
    c, a = u64(c + b), u64(_rotated(a, 32) + d)
    return a, _rotated(b, 17) ^ c, _rotated(c, 32), _rotated(d, 21) ^ a


def _rotated(word: int, count: int) -> int:
    return u64(word << count) | word >> 64 - count
