"""An IPv4 NAT: its settings, its sessions and mappings, and what it does with a packet."""

from nf.nat.nat import Nat
from nf.nat.settings import PRIVATE, PortForward

__all__ = ["PRIVATE", "Nat", "PortForward"]
