"""The sockets that ports receive on. The daemon holds them, so that they outlast an update."""

import socket

from controlplane.api import control_pb2 as pb
from dataplane import LateenError
from dataplane.errors import UnsupportedError
from dataplane.ports.port import kind_of

#: By port, and whether it is routed. Some kinds of port have none.
Receivers = dict[tuple[str, bool], socket.socket | None]


def check_ports(wiring: pb.Wiring) -> None:
    for port in wiring.ports:
        kind, address = kind_of(port.interface)
        try:
            kind.check(address, is_routed=wiring.routed)
        except LateenError as error:
            raise UnsupportedError(str(error)) from None


def receivers_for(wiring: pb.Wiring, present: Receivers) -> Receivers:
    """Those that are present keep the packets that are queued in them."""
    receivers = {}
    for port in wiring.ports:
        (kind, address), key = kind_of(port.interface), (port.interface, wiring.routed)
        receivers[key] = present.get(key) or kind.reserve(address)
    return receivers


def close(receivers: Receivers, but: Receivers) -> None:
    for receiver in filter(None, set(receivers.values()) - set(but.values())):
        receiver.close()
