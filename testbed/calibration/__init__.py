"""Measuring this machine, to make the device files `soft`, `xdp` and `dpdk`."""
