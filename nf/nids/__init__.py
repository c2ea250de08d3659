"""The DDoS mitigation: an NF that measures flows and applies rules, and its controller."""

from nf.nids.nids import Nids

__all__ = ["Nids"]
