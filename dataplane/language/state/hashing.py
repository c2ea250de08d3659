"""A keyed hash that gives the same value on every target."""

from typing import Any, Generic, TypeVar

from dataplane.language.bits import Bits, u64
from dataplane.language.records import Kind, kind_of, name_of
from dataplane.language.state.base import Context, State
from dataplane.language.state.register import Register

Key = TypeVar("Key")

# The odd multipliers of SplitMix64's finaliser.
_FIRST, _SECOND = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB


class Hash(State, Generic[Key]):
    """Call it with a key to get 32 well-mixed bits. It is fast, not cryptographic.

    Without a `seed`, it takes one from the run's, and differs from the NF's other hashes.
    """

    def __init__(self, key: type[Key], seed: int | None = None) -> None:
        self._key = kind_of(key, "a hash's key")
        self._fixed = None if seed is None else scramble(seed + _FIRST)
        self._seed = Register(u64)

    def __call__(self, key: Key) -> int:
        seed = self._seed[0] if self._fixed is None else self._fixed
        return scramble(absorb(seed, self._key, key)) >> 32

    def describe(self) -> str:
        return f"Hash of {name_of(self._key)}"

    def _start(self, context: Context) -> None:
        super()._start(context)
        context.seed = self._seed[0] = scramble(context.seed + _FIRST)


def absorb(state: int, kind: Kind, value: Any) -> int:
    """Mix each integer of a value into `state`."""
    if not isinstance(kind, Bits):
        for name, field in kind._fields.items():
            state = absorb(state, field, getattr(value, name))
        return state
    if kind.width > 64:
        state = _stir(state ^ u64(value >> 64))
    return _stir(state ^ u64(kind(value)))


def scramble(value: int) -> int:
    value = _stir(value)
    value = u64((value ^ value >> 27) * _SECOND)
    return value ^ value >> 31


def _stir(value: int) -> int:
    value = u64(value * _FIRST)
    return value ^ value >> 32
