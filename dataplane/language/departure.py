"""From `process` to the wire: recirculation, the choice of ports, copies, and the egress stage."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dataplane.language.likelihood import rarely
from dataplane.language.packets import fragmenting
from dataplane.language.packets.copies import IS_MIRRORED, MAX_MIRRORS, NO_TRADE, WAY
from dataplane.language.packets.packet import Packet
from dataplane.language.packets.parts import MAX_LENGTH
from dataplane.language.port_map import MAX_PORTS, PortMap
from dataplane.language.verdicts import (
    FLOOD,
    FRAGMENT,
    MIRROR,
    MULTICAST,
    NO_PORT,
    RECIRCULATE,
    REPLY,
    UNICAST,
    Verdict,
    by_way,
    drop,
    forward,
    may_use,
    way_to,
)

if TYPE_CHECKING:
    from dataplane.language.function import NetworkFunction

MAX_RECIRCULATIONS = 8
# Over a tuple a loop is unrolled, which leaves the NF all of its own loops' budget.
_PASSES = tuple(range(MAX_RECIRCULATIONS))
_NO_SUCH_PORT = drop("no such port")


def depart(nf: NetworkFunction, packet: Packet, verdict: Verdict) -> Verdict:
    """The packet's last verdict, whose way is a port's or the usual one."""
    if may_use(verdict, RECIRCULATE):
        for _ in _PASSES:
            if verdict._way == RECIRCULATE:
                verdict = _pass_again(nf, packet)
        if verdict._way == RECIRCULATE:
            verdict = drop("recirculated too often")
    if verdict.forwarded and (finished := packet._finish()).dropped:
        verdict = finished
    is_shared = may_use(verdict, FLOOD, MULTICAST) and verdict._way in (FLOOD, MULTICAST)
    if verdict.forwarded:
        verdict = _choose_port(nf._port_map, packet, verdict)
    if nf._has_egress:
        verdict = _through_egress(nf, packet, verdict, is_shared)
    elif may_use(verdict, MIRROR) and rarely(packet._has_copies):
        verdict = _judge_copies(nf, packet, verdict, ())
    if may_use(verdict, MIRROR) and packet._mirrors > MAX_MIRRORS:
        return drop("mirrored too often")
    if may_use(verdict, FRAGMENT) and verdict.forwarded and rarely(packet._mtu):
        fragmenting.make_fragments(packet, verdict._way)
    return verdict


def _pass_again(nf: NetworkFunction, packet: Packet) -> Verdict:
    finished = packet._finish()
    if finished.dropped:
        return finished
    packet._parse_anew()
    packet._is_changed = True
    packet.recirculations += 1
    packet.parse()
    return nf.process(packet)


def _choose_port(ports: PortMap, packet: Packet, verdict: Verdict) -> Verdict:
    way = verdict._way
    if way == 0:
        is_beyond = ports.count > 2 and packet.ingress_port > ports.second
        is_alone = ports.count == 1
        has_none = not ports.is_routed and (is_beyond or is_alone)
        return drop("no port chosen") if has_none else forward()
    if may_use(verdict, FLOOD, MULTICAST) and way in (FLOOD, MULTICAST):
        way = _replicate(ports, packet, way == FLOOD)
        return by_way(way) if way else drop("no port to copy to")
    if may_use(verdict, REPLY) and way == REPLY:
        way = way_to(packet.ingress_port)
    if may_use(verdict, UNICAST, REPLY):
        return by_way(way) if _leads_out(ports, way) else _NO_SUCH_PORT
    return forward()


def _leads_out(ports: PortMap, way: int) -> bool:
    return ports.has(way - 1) if ports.is_closed else way < NO_PORT


def _replicate(ports: PortMap, packet: Packet, is_flood: bool) -> int:
    """The last port gets the packet itself. Return its way, or 0."""
    way = 0
    for place in range(ports.count):
        port = ports.at(place)
        if port != packet.ingress_port if is_flood else packet._members >> place & 1:
            if way:
                packet._copy(way, MAX_LENGTH)
            way = port + 1
    return way


def _through_egress(
    nf: NetworkFunction, packet: Packet, verdict: Verdict, is_shared: bool
) -> Verdict:
    """Every copy begins with the packet's own integers as `process` left them."""
    kept: tuple[int, ...] = ()
    for name in packet._integers:
        kept = (*kept, getattr(packet, name))
    if verdict.forwarded:
        if rarely(is_shared):
            _begin_egress(nf, packet, kept)
        verdict = _run_egress(nf, packet, verdict._way)
    if may_use(verdict, FLOOD, MULTICAST, MIRROR) and rarely(packet._has_copies):
        return _judge_copies(nf, packet, verdict, kept)
    return verdict


def _judge_copies(
    nf: NetworkFunction, packet: Packet, own: Verdict, kept: tuple[int, ...]
) -> Verdict:
    """If egress has dropped the packet but passes a copy of it, the two change places."""
    own_way = way_to(packet.egress_port) if nf._has_egress else 0
    for _ in range(MAX_PORTS + MAX_MIRRORS):
        packet._settle()
        marked = packet._next_copy()
        if marked == 0:
            break
        way, is_mirrored = marked & WAY, marked & IS_MIRRORED != 0
        verdict = by_way(way) if _leads_out(nf._port_map, way) else _NO_SUCH_PORT
        if nf._has_egress and verdict.forwarded:
            _begin_egress(nf, packet, kept)
            packet.is_mirrored = is_mirrored
            verdict = _run_egress(nf, packet, way)
        if own.dropped and verdict.forwarded and not is_mirrored:
            packet._close_copy(own, own_way)
            own = verdict
        else:
            packet._close_copy(verdict, NO_TRADE)
    return own


def _begin_egress(nf: NetworkFunction, packet: Packet, kept: tuple[int, ...]) -> None:
    packet._parse_anew()
    nf._parse_copy(packet)
    for name, value in zip(packet._integers, kept, strict=True):
        setattr(packet, name, value)


def _run_egress(nf: NetworkFunction, packet: Packet, way: int) -> Verdict:
    packet.egress_port = way - 1 if way else nf._port_map.peer_of(packet.ingress_port) or 0
    packet._is_changed = True
    verdict = nf._egress_stage(packet)
    if verdict._way:
        return drop("egress cannot choose a port")
    verdict = verdict if verdict.dropped else packet._finish()
    return verdict if verdict.dropped else by_way(way)
