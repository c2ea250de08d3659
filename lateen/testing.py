"""Unit-testing an NF with scapy packets."""

from dataplane.testing import Harness, Result

__all__ = ["Harness", "Result"]
