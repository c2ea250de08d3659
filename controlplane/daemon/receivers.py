"""The sockets that ports receive on. The daemon holds them, so that they outlast an update."""

import socket
from pathlib import Path

from grpc import StatusCode

from controlplane.api import control_pb2 as pb
from controlplane.errors import ControlError
from dataplane import LateenError
from dataplane.ports.live.sockets import check_interface, open_receiver

#: By interface, and whether it is routed.
Receivers = dict[tuple[str, bool], socket.socket]


def check_interfaces(wiring: pb.Wiring) -> None:
    for port in wiring.ports:
        try:
            check_interface(port.interface)
        except LateenError as error:
            raise ControlError(StatusCode.FAILED_PRECONDITION, str(error)) from None
        for setting in (f"ipv4/conf/{port.interface}/forwarding", "ipv6/conf/all/forwarding"):
            switch = Path("/proc/sys/net", setting)
            if wiring.routed and switch.exists() and int(switch.read_text()):
                raise ControlError(
                    StatusCode.FAILED_PRECONDITION,
                    f"the kernel forwards {port.interface}'s packets too, so they would go round "
                    f"the NF. Turn that off with: sysctl net/{setting}=0",
                )


def receivers_for(wiring: pb.Wiring, present: Receivers) -> Receivers:
    """Those that are present keep the packets that are queued in them."""
    keys = [(port.interface, wiring.routed) for port in wiring.ports]
    return {key: present.get(key) or open_receiver() for key in keys}


def close(receivers: Receivers, but: Receivers) -> None:
    for receiver in set(receivers.values()) - set(but.values()):
        receiver.close()
