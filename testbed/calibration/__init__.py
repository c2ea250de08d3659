"""Measuring this machine, to make the device files of the soft and xdp targets."""
