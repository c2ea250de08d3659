"""Devices that DPDK drives, as ports."""
