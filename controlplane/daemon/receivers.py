"""The sockets that ports receive on. The daemon holds them, so that they outlast an update."""

import socket

from controlplane.api import MAX_WORKERS
from controlplane.api import control_pb2 as pb
from controlplane.runner.specs import wiring_of
from dataplane import LateenError
from dataplane.errors import UnsupportedError
from dataplane.ports.port import kind_of

#: By port, whether it is routed, and queue. Some kinds of port have none.
Receivers = dict[tuple[str, bool, int], socket.socket | None]


def check_ports(wiring: pb.Wiring) -> None:
    for port in wiring.ports:
        kind, address = kind_of(port.interface)
        try:
            kind.check(address, is_routed=wiring.routed)
        except LateenError as error:
            raise UnsupportedError(str(error)) from None


def receivers_for(spec: pb.Spec, present: Receivers) -> Receivers:
    """Those that are present keep the packets that are queued in them, so none is given up."""
    receivers, count = {}, len(spec.wiring.ports)
    for port in wiring_of(spec).ports:
        kind, address = kind_of(port.interface)
        for queue in range(MAX_WORKERS if kind.has_queues else 1):
            key = port.interface, spec.wiring.routed, queue
            if key in present or queue < (spec.workers or 1):
                receivers[key] = present.get(key) or kind.reserve_among(address, count)
    return receivers


def close(receivers: Receivers, but: Receivers) -> None:
    for receiver in filter(None, set(receivers.values()) - set(but.values())):
        receiver.close()
