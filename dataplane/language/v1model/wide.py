"""Integers of more than 64 bits, as tuples of words with the least significant first."""

from dataplane.language.bits import u32, u64

Words = tuple[int, ...]


def widths_of(width: int) -> tuple[int, ...]:
    """Of its words."""
    widths: tuple[int, ...] = ()
    for low in tuple(range(0, width, 64)):
        widths = (*widths, min(width - low, 64))
    return widths


def word_at(value: Words, low: int, width: int) -> int:
    """Up to 64 bits, from a constant place. Outside the value there are zeros."""
    word = 0
    for place, part in enumerate(value):
        if -64 < 64 * place - low < width:
            word |= part << 64 * place - low if 64 * place >= low else part >> low - 64 * place
    return word & (1 << width) - 1


def bits_at(value: Words, low: int, width: int) -> Words:
    """As `word_at`, for any width. So it is also a cast, and a shift by a constant."""
    words: Words = ()
    for place, size in enumerate(widths_of(width)):
        words = (*words, word_at(value, low + 64 * place, size))
    return words


def shift(value: Words, count: int, direction: int, width: int) -> Words:
    """To the right if `direction` is 1, and to the left if it is -1."""
    for bit in tuple(range(width.bit_length())):
        if count >> bit & 1:
            value = bits_at(value, direction << bit, width)
    return bits_at(value, width, width) if count >= width else value


def bitwise(operator: str, left: Words, right: Words) -> Words:
    words: Words = ()
    for a, b in zip(left, right, strict=True):
        words = (*words, a & b if operator == "&" else a | b if operator == "|" else a ^ b)
    return words


def add(left: Words, right: Words, width: int, sign: int = 1) -> Words:
    """With a `sign` of -1 it subtracts."""
    words: Words = ()
    carry = 0
    for a, b in zip(left, right, strict=True):
        low = u32(a) + sign * u32(b) + carry
        high = (a >> 32) + sign * (b >> 32) + (low >> 32)
        words, carry = (*words, u64(high << 32 | u32(low))), high >> 32
    return bits_at(words, 0, width)


def is_less(left: Words, right: Words) -> bool:
    less = False
    for a, b in zip(left, right, strict=True):
        less = a < b or (a == b and less)
    return less
