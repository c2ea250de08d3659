"""Fixed-width integer types.

Arithmetic is Python's, and exact. A value wraps only where it is stored or cast.
"""

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import TYPE_CHECKING, Annotated, Any, Union

from pydantic import Field

from dataplane.errors import LateenError

IPV4_MAPPED = 0xFFFF << 32

MILLISECOND = 1_000_000
SECOND = 1_000 * MILLISECOND


@dataclass(frozen=True)
class Bits:
    """An unsigned integer type. Calling it keeps the low `width` bits of a value."""

    width: int
    name: str
    #: Of an `index`: every stored value is below this.
    limit: int = 0

    def __call__(self, value: int) -> int:
        return value & (1 << self.width) - 1

    def __or__(self, other: Any) -> Any:
        """For annotations such as `u16 | None`."""
        return Union[self, other]  # noqa: UP007

    def __repr__(self) -> str:
        return self.name

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        """In settings, it is an integer that fits."""
        return handler(Annotated[int, Field(ge=0, le=self(-1))])

    def convert(self, value: Any) -> int:
        """Wrap an integer, or read an IP address given as text or an `ipaddress` object."""
        if isinstance(value, int):
            return min(self(value), self.limit - 1) if self.limit else self(value)
        if not isinstance(value, str | IPv4Address | IPv6Address):
            raise LateenError(f"{self} needs an integer or an IP address, not {value!r}")
        address = ip_address(value) if isinstance(value, str) else value
        return self._place(address, int(address))

    def span(self, prefix: str | IPv4Network | IPv6Network) -> range:
        """The values that an IP prefix covers."""
        network = prefix if isinstance(prefix, IPv4Network | IPv6Network) else ip_network(prefix)
        first = self._place(network, int(network.network_address))
        return range(first, first + (1 << network.max_prefixlen - network.prefixlen))

    def _place(self, given: Any, number: int) -> int:
        if given.max_prefixlen == self.width:
            return number
        if self.name == "Address":
            return IPV4_MAPPED | number
        raise LateenError(f"{given} does not fit {self}. `Address` holds both IPv4 and IPv6.")


def bits(width: int) -> Any:
    """The unsigned type of any width from 1 to 64, or 128."""
    if width not in (*range(1, 65), 128):
        raise LateenError(f"an integer type has 1 to 64 bits, or 128, not {width}")
    return Bits(width, f"u{width}")


def index(size: int) -> Any:
    """The type of a place among `size`. A larger number is stored as the last place."""
    if not isinstance(size, int) or not 1 <= size <= 1 << 32:
        raise LateenError(f"an index is into 1 to 2^32 places, not {size!r}")
    return Bits(max((size - 1).bit_length(), 1), f"index({size})", size)


if TYPE_CHECKING:
    # To a type checker these are plain integers, which is what their values are.
    u1 = int
    u2 = int
    u3 = int
    u4 = int
    u6 = int
    u8 = int
    u12 = int
    u13 = int
    u16 = int
    u20 = int
    u24 = int
    u32 = int
    u48 = int
    u64 = int
    u128 = int
    Address = int
    Time = int
else:
    u1, u2, u3, u4, u6, u8, u12, u13 = map(bits, (1, 2, 3, 4, 6, 8, 12, 13))
    u16, u20, u24, u32, u48, u64, u128 = map(bits, (16, 20, 24, 32, 48, 64, 128))
    Address = Bits(128, "Address")
    # Nanoseconds. With 63 bits, the difference of two times fits a machine word.
    Time = Bits(63, "Time")


def ip(text: str) -> int:
    """An IP address as the integer in its header: 32 bits for IPv4, 128 for IPv6."""
    return int(ip_address(text))


def address(given: str | IPv4Address | IPv6Address) -> int:
    """An IP address as an `Address`, where IPv4 takes the form ::ffff:a.b.c.d."""
    return Bits(128, "Address").convert(given)


def show_address(kind: Any, number: int) -> str:
    """The text of an address that is held in a `u32`, a `u128` or an `Address`."""
    if kind.width == 32:
        return str(IPv4Address(number))
    host = IPv6Address(number)
    return str((kind.name == "Address" and host.ipv4_mapped) or host)


def join128(high: int, low: int) -> int:
    """The 128-bit integer with these 64-bit halves."""
    return u64(high) << 64 | u64(low)
