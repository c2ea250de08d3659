"""A NAT64: `nat`'s sessions, for IPv6 hosts that reach IPv4 servers."""

from nf.nat64.nat64 import Nat64

__all__ = ["Nat64"]
