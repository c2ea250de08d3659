"""What a deployment's ports keep on the machine while no runner does: a filter, and TAPs."""

from collections.abc import Iterator
from contextlib import suppress

from controlplane.api import control_pb2 as pb
from dataplane import LateenError
from dataplane.errors import UnsupportedError
from dataplane.ports.kernel.forward_filter import ForwardFilter
from dataplane.ports.port import Port, kind_of


class Interfaces:
    def __init__(self, table: str) -> None:
        self._filter = ForwardFilter(table)
        self._wirings: list[pb.Wiring] = []

    def include(self, wiring: pb.Wiring) -> None:
        """Before a version takes packets. Without the filter, a router would be no firewall."""
        self._wirings.append(wiring)
        try:
            if names := _names_in(*self._wirings):
                self._filter.cover(names)
        except UnsupportedError as error:
            if wiring.routed:
                raise UnsupportedError(
                    f"cannot keep the kernel from forwarding round the NF: {error}. "
                    "--routed needs CAP_NET_ADMIN, and the kernel's nft_fib_inet."
                ) from None

    def keep_only(self, wiring: pb.Wiring) -> None:
        former, self._wirings = self._wirings, [wiring]
        names = _names_in(wiring)
        for each in (each for each in former if each != wiring):
            for kind, role, address, name in _ports_of(each):
                kind.forget(role, address, keeps_interface=name is None or name in names)
        if names:
            with suppress(UnsupportedError):
                self._filter.cover(names)
        elif _names_in(*former):
            self._filter.clear()


def _ports_of(wiring: pb.Wiring) -> Iterator[tuple[type[Port], str, str, str | None]]:
    for port in wiring.ports:
        with suppress(LateenError):  # Its package may have been uninstalled.
            kind, address = kind_of(port.interface)
            name = kind.interface_for(port.role, address, is_routed=wiring.routed)
            yield kind, port.role, address, name


def _names_in(*wirings: pb.Wiring) -> set[str]:
    return {name for wiring in wirings for *_, name in _ports_of(wiring) if name}


def names_of(wiring: pb.Wiring) -> set[str]:
    """All by which its ports could clash with another deployment's."""
    return _names_in(wiring) | {port.interface for port in wiring.ports}
