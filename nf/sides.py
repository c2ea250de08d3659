"""Telling the outside from the inside by a packet's port."""

from collections.abc import Iterable

from lateen import NetworkFunction

OUTSIDE, SPOOFED = "outside", "spoofed source"


def outside_ports(nf: NetworkFunction, names: Iterable[str]) -> tuple[int, ...]:
    """The usual role need not be there, but any other name must."""
    found = (nf.port_named(name, optional=name == OUTSIDE) for name in names)
    return tuple(number for number in found if number is not None)
