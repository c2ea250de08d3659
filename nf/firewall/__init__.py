"""A stateful firewall: its settings, its rules, and what it does with a packet."""

from nf.firewall.firewall import Firewall
from nf.firewall.settings import Rule

__all__ = ["Firewall", "Rule"]
