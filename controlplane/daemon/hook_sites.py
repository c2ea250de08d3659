"""Putting a hook where it runs, and taking it away again."""

import socket
from collections.abc import Callable, Sequence

from grpc import StatusCode

from controlplane.api.errors import ControlError
from dataplane.bpf import tail_calls, tc_attachment
from dataplane.bpf.attachment import Attachment
from dataplane.bpf.maps import Jumps
from dataplane.bpf.pins import Pins
from dataplane.bpf.programs import Kind, Link, Point
from dataplane.bpf.tail_calls import TailCalls
from dataplane.errors import UnsupportedError
from dataplane.hooks.loading import LoadedHook

Detach = Callable[[], None]


def at_tc(
    hook: LoadedHook, interface: str, points: Sequence[Point] = (Point.TC_INGRESS, Point.TC_EGRESS)
) -> Detach:
    links = []
    for point in points:
        program = hook.program(Kind.TC, {}, is_outgoing=point == Point.TC_EGRESS)
        try:
            links.append(Link.at_tc(program, socket.if_nametoindex(interface), point))
        except UnsupportedError as error:
            raise UnsupportedError(f"{error}. Use --at xdp.") from None

    def detach() -> None:
        for link in links:
            link.detach()

    return detach


def at_xdp(hook: LoadedHook, pins: Pins, interface: str) -> Detach:
    pins.prepare()
    if any(tc_attachment.is_on(pins.port_note(name, interface)) for name in pins.deployments()):
        # Generic XDP would see the host tier's packets twice, and cannot tell them by their mark.
        return at_tc(hook, interface, [Point.TC_INGRESS])
    attachment = Attachment(pins, interface)
    place = _free_place(attachment.tail_calls, interface)
    try:
        maps = {"tail_calls": attachment.tail_calls}
        attachment.tail_calls[place] = hook.program(Kind.XDP, dict(maps), place=place)
        # Going native could reset the link, which watching it must not.
        attachment.attach(attachment.mode or "generic")
    except Exception:
        attachment.vacate([place])
        raise
    return lambda: Attachment(pins, interface).vacate([place])


def on_deployment(hook: LoadedHook, pins: Pins, name: str) -> Detach:
    pins.prepare()
    shared = TailCalls(pins.of_deployment(name))
    place = _free_place(shared.jumps, name)
    at_tc = hook.program(Kind.TC, shared.tc_maps, place=place)
    shared.jumps[place] = hook.program(Kind.XDP, shared.maps, place=place)
    shared.tc_jumps[place] = at_tc
    shared.note_hooks()
    return lambda: shared.remove_hook(place)


def clear(pins: Pins) -> None:
    """Hooks that a daemon left when it was killed."""
    for interface in pins.interfaces():
        Attachment(pins, interface).vacate(tail_calls.HOOKS)
    for name in pins.deployments():
        shared = TailCalls(pins.of_deployment(name))
        for place in tail_calls.HOOKS:
            shared.remove_hook(place)


def _free_place(jumps: Jumps, subject: str) -> int:
    for place in tail_calls.HOOKS:
        if place not in jumps:
            return place
    message = f"{subject} has {tail_calls.MAX_HOOKS} such hooks, which is the most"
    raise ControlError(StatusCode.RESOURCE_EXHAUSTED, message)
