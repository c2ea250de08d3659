"""Checksum arithmetic.

Checksums are adjusted, never recomputed (RFC 1624). That needs none of the payload, so it works
on fragments and cut-off packets, and a checksum that arrived wrong stays wrong.
"""

from dataplane.language.bits import u32

# CRC-32C keeps polynomials bit-reversed: the top bit is x^0.
_CASTAGNOLI = 0x82F63B78
_X_TO_THE_8 = 1 << 23


def difference(end: int, size: int, old: int, new: int) -> int:
    """What to add to an Internet checksum when `size` bytes that end at offset `end` change.

    The sum is taken modulo 0xffff, where 2**16 is 1, so a field counts whole.
    """
    if size > 4:
        return (u32(old) + (old >> 32) + u32(~new) + u32(~(new >> 32))) << 8 * (end & 1)
    return (old + u32(~new)) << 8 * (end & 1)


def adjusted(checksum: int, delta: int) -> int:
    """An IPv4, TCP or ICMP checksum after changes whose differences add up to `delta`."""
    result = (checksum + delta) % 0xFFFF
    # 0 and 0xffff are the same sum; changes that cancel out must leave the bytes alone.
    return checksum if result == 0 and checksum == 0xFFFF else result


def adjusted_udp(checksum: int, delta: int) -> int:
    """As `adjusted`, but 0 means "none": it stays, and a computed 0 is 0xffff (RFC 768)."""
    return checksum and ((checksum + delta) % 0xFFFF or 0xFFFF)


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
