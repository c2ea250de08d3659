"""IPv4 addresses within an IPv6 prefix (RFC 6052)."""

from ipaddress import IPv6Network

from lateen import Address, PrefixSet, join128, u32, u64
from nf.nat64.settings import WELL_KNOWN_PREFIX

_NOT_UNICAST = ["0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3"]
#: From RFC 5735's section 3, and RFC 6598.
_NOT_GLOBAL = [
    *("10.0.0.0/8", "100.64.0.0/10", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24"),
    *("192.0.2.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24"),
]


class Embedding:
    def __init__(self, prefix: IPv6Network) -> None:
        self.prefix = PrefixSet(Address, [prefix])
        self.high, self.low = divmod(int(prefix.network_address), 1 << 64)
        # An address is split round bits 64 to 71, unless it comes last.
        self.low_bits = min(prefix.prefixlen - 32, 32)
        self.low_shift = 0 if prefix.prefixlen == 96 else 56 - self.low_bits
        is_well_known = prefix == WELL_KNOWN_PREFIX
        self.excluded = PrefixSet(u32, _NOT_UNICAST + _NOT_GLOBAL * is_well_known)

    def ipv6_of(self, address: int) -> int:
        low = (u32(address) & (1 << self.low_bits) - 1) << self.low_shift
        return join128(self.high | u32(address) >> self.low_bits, self.low | low)

    def ipv4_of(self, address: int) -> int:
        low = u64(address) >> self.low_shift & (1 << self.low_bits) - 1
        return u32(u64(address >> 64) << self.low_bits | low)
