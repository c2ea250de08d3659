"""The kernel's routes, as a table that the packet loop can bisect."""

import ctypes
from collections.abc import Iterable, Iterator
from socket import AF_INET, AF_INET6
from typing import Any, NamedTuple

from dataplane.language.bits import Bits, address, u64
from dataplane.language.state.prefixes import disjoint_runs
from dataplane.ports.forwarding.layout import NOWHERE, THIS_HOST, Route

# From linux/rtnetlink.h.
_MAIN_TABLE, _LOCAL_TABLE = 254, 255
_UNICAST = 1
_DEAD = 1

_ADDRESS = Bits(128, "Address")
_EVERYTHING: dict[int, str] = {AF_INET: "0.0.0.0", AF_INET6: "::"}
_NEVER_ROUTED = ("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "fe80::/10", "ff00::/8")


class Link(NamedTuple):
    """One of the deployment's ports."""

    number: int
    mtu: int


class Hop(NamedTuple):
    port: int
    gateway: int = 0
    mtu: int = 0


def route_table(messages: Iterable[Any], links: dict[int, Link]) -> "ctypes.Array[Route]":
    """`links` has the ports by their interfaces' indexes. No packet leaves by any other."""
    # This keeps IPv6's default route from covering IPv4, which `Address` puts inside it.
    hops = {_ADDRESS.span("0.0.0.0/0"): Hop(NOWHERE)}
    routes = [
        route
        for route in messages
        if route["family"] in _EVERYTHING and not (route["src_len"] or route["tos"])
        if route["table"] in (_MAIN_TABLE, _LOCAL_TABLE)
    ]
    # Among routes for one prefix, the one that the kernel prefers is written last.
    routes.sort(key=lambda route: (route["table"], -(route.get_attr("RTA_PRIORITY") or 0)))
    for route in routes:
        first = route.get_attr("RTA_DST") or _EVERYTHING[route["family"]]
        hops[_ADDRESS.span(f"{first}/{route['dst_len']}")] = _hop(route, links)
    hops |= {_ADDRESS.span(prefix): Hop(THIS_HOST) for prefix in _NEVER_ROUTED}
    hops[_ADDRESS.span("::/127")] = Hop(NOWHERE)
    by_number = [Hop(NOWHERE), *hops.values()]
    rows = [
        Route(*halves(start), *halves(hop.gateway), hop.port, hop.mtu)
        for start, number in disjoint_runs(hops, 128)
        for hop in [by_number[number]]
    ]
    return (Route * len(rows))(*rows)


def halves(number: int) -> tuple[int, int]:
    return number >> 64, u64(number)


def _hop(route: Any, links: dict[int, Link]) -> Hop:
    if route["table"] == _LOCAL_TABLE:
        return Hop(THIS_HOST)
    for index, gateway in _next_hops(route) if route["type"] == _UNICAST else ():
        if link := links.get(index):
            mtu = min(route.get_nested("RTA_METRICS", "RTAX_MTU") or link.mtu, link.mtu)
            return Hop(link.number, address(gateway) if gateway else 0, mtu)
    return Hop(NOWHERE)


def _next_hops(route: Any) -> Iterator[tuple[int, str | None]]:
    for hop in route.get_attr("RTA_MULTIPATH") or [route]:
        if not hop["flags"] & _DEAD:
            via = hop.get_attr("RTA_VIA")
            index = route.get_attr("RTA_OIF") if hop is route else hop["oif"]
            yield index, via["addr"] if via else hop.get_attr("RTA_GATEWAY")
