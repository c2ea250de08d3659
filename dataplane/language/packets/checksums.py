"""Checksum arithmetic.

Checksums are adjusted, never recomputed (RFC 1624). That needs none of the payload, so it works
on fragments and cut-off packets, and a checksum that arrived wrong stays wrong.
The sum is the same in either byte order (RFC 1071), so differences are kept in the processor's.
"""

from dataplane.language.bits import u32, u64
from dataplane.language.likelihood import rarely

# Multiples of 0xffff that keep a difference positive. The second fits in an instruction.
_ZERO_SUM, _SHORT_ZERO_SUM = 0xFFFF << 18, 0xFFFF << 9

# CRC-32C keeps polynomials bit-reversed: the top bit is x^0.
_CASTAGNOLI = 0x82F63B78
_X_TO_THE_8 = 1 << 23


def swapped(value: int, size: int) -> int:
    """The low `size` bytes in the other order. The compiler has an instruction for it."""
    return int.from_bytes((value % (1 << 8 * size)).to_bytes(size), "little")


def difference(start: int, size: int, old: int, new: int) -> int:
    """What to add to an Internet checksum when `size` bytes at offset `start` change.

    The sum is taken modulo 0xffff, where 2**16 is 1, so a field counts whole.
    """
    old, new = swapped(old, size), swapped(new, size)
    if size > 4:
        old, new = u32(old) + (old >> 32), u32(new) + (new >> 32)
    return (old - new + (_ZERO_SUM if size > 3 else _SHORT_ZERO_SUM)) << 8 * (start & 1)


def adjusted(checksum: int, delta: int, *, is_udp: bool = False) -> int:
    """A checksum after changes whose differences add up to `delta`."""
    total = swapped(checksum, 2) + delta
    if total >> 48:
        total = u32(total) + (total >> 32)
    # Below 2**48, the product's top word is the sum of the factor's, with the carries added in.
    result = u64(total * 0x0001_0001_0001_0001) >> 48
    if rarely(result == 0xFFFF) or rarely(checksum == 0):
        result = _at_zero(checksum, result, is_udp)
    return swapped(result, 2)


def _at_zero(checksum: int, result: int, is_udp: bool) -> int:
    """0 and 0xffff are the same sum, and each protocol has its rule for which to send."""
    if is_udp:
        # 0 means "none": it stays, and a computed 0 is sent as 0xffff (RFC 768).
        return checksum and result
    # Changes that cancel out must leave the bytes alone.
    return 0 if result == 0xFFFF and checksum != 0xFFFF else result


def crc32c_difference(flipped: int, size: int, bytes_after: int) -> int:
    """What to XOR into SCTP's checksum field when the `flipped` bits of `size` bytes change."""
    crc = 0
    for index in range(size):
        crc = _multiply(crc ^ flipped >> 8 * (size - 1 - index) & 0xFF, _X_TO_THE_8)
    power = _X_TO_THE_8
    for bit in range(20):
        if bytes_after >> bit & 1:
            crc = _multiply(crc, power)
        power = _multiply(power, power)
    # SCTP sends its checksum with the least significant byte first.
    return crc >> 24 | crc >> 8 & 0xFF00 | crc << 8 & 0xFF0000 | crc << 24 & 0xFF000000


def _multiply(left: int, right: int) -> int:
    product = 0
    for bit in range(32):
        product ^= right & -(left >> 31 - bit & 1)
        right = right >> 1 ^ _CASTAGNOLI & -(right & 1)
    return u32(product)
