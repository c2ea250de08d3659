"""Following the kernel's links, addresses, routes and neighbours."""

import ctypes
import selectors
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from ipaddress import ip_address
from typing import TYPE_CHECKING, Any

from pyroute2 import IPRoute, NetlinkError
from pyroute2.netlink import rtnl

from dataplane.language.bits import address
from dataplane.ports.forwarding.layout import Neighbour, Route
from dataplane.ports.forwarding.routes import Link, halves, route_table
from dataplane.ports.port import LinkState

if TYPE_CHECKING:
    from dataplane.ports.forwarding.loop import CompiledLoop

# From linux/if.h and linux/neighbour.h.
_UP = 0x1 | 0x10000
_STALE, _USABLE = 0x04, 0x02 | 0x04 | 0x08 | 0x10 | 0x40 | 0x80
_NTF_USE = 0x01
_ROUTE_NEWS = (
    rtnl.RTMGRP_IPV4_ROUTE
    | rtnl.RTMGRP_IPV6_ROUTE
    | rtnl.RTMGRP_IPV4_IFADDR
    | rtnl.RTMGRP_IPV6_IFADDR
)


class Network:
    """Keeps a packet loop's view up to date, from a thread."""

    def __init__(self, loop: "CompiledLoop") -> None:
        self._loop = loop
        self._routed = loop.is_routed
        #: Every address that the host has, if the ports are routed.
        self.own_addresses: set[str] = set()
        self._links: dict[int, Link] = {}
        self._is_attached = self._is_closed = False
        #: Under a NIC tier, it is called after each change.
        self._follower: Callable[[], None] | None = None
        self._lock, self._informing = threading.Lock(), threading.Lock()
        # The loop reads these, so each must live until the next has taken its place.
        self._routes: ctypes.Array[Route] | None = None
        self._neighbours: dict[int, ctypes.Array[Neighbour]] = {}
        self._stale: list[tuple[Neighbour, int, str]] = []
        # Their messages go unread: any news is a reason to ask again for the whole truth.
        self._news = _subscribe(rtnl.RTMGRP_LINK | _ROUTE_NEWS * self._routed)
        self._neighbour_news = _subscribe(rtnl.RTMGRP_NEIGH * self._routed)
        ready: Future[None] = Future()
        self._thread = threading.Thread(
            target=self._watch, args=(ready,), name="network", daemon=True
        )
        self._thread.start()
        ready.result()

    def close(self) -> None:
        self._is_closed = True
        self._thread.join()

    def attach(self) -> None:
        """Begin to receive."""
        with self._lock:
            self._is_attached = True
            self._attach(self._links)

    def keep_informed(self, follower: Callable[[], None] | None) -> None:
        with self._informing:
            self._follower = follower
            if follower:
                follower()

    def indexes(self) -> dict[int, int]:
        """Each interface's index, by the number of its port."""
        return {link.number: index for index, link in self._links.items()}

    def routes(self) -> "ctypes.Array[Route] | None":
        return self._routes

    def neighbours(self) -> list[dict[int, int]]:
        """For each port, MAC addresses by IP address."""
        return [
            {row.high << 64 | row.low: int.from_bytes(row.mac[:6]) for row in table[1:]}
            for table in self._neighbours.values()
        ]

    def _watch(self, ready: Future[None]) -> None:
        try:
            netlink = IPRoute()
            self._refresh(netlink)
        except Exception as error:
            ready.set_exception(error)
            return
        ready.set_result(None)
        is_behind, selector = False, selectors.DefaultSelector()
        for source in (self._news, self._neighbour_news):
            selector.register(source, selectors.EVENT_READ, source)
        while not self._is_closed:
            news = [key.data for key, _ in selector.select(1)]
            for source in news:
                _drain(source)
            started = time.monotonic()
            try:
                self._confirm_neighbours(netlink)
                if is_behind or self._news in news:
                    self._refresh(netlink)
                elif news:
                    self._refresh_neighbours(netlink)
                with self._informing:
                    if self._follower and (news or is_behind):
                        self._follower()
                is_behind = False
            except (NetlinkError, OSError):
                # A dump fails if its table changes meanwhile.
                is_behind = True
            # However much news there is, this takes at most a third of a core.
            time.sleep(2 * (time.monotonic() - started))
        for each in (selector, netlink, self._news, self._neighbour_news):
            each.close()

    def _refresh(self, netlink: Any) -> None:
        self._refresh_links(netlink)
        if self._routed:
            self._refresh_addresses(netlink)
            routes = route_table(netlink.route("dump"), self._links)
            with self._loop.held():
                self._loop.set(routes=ctypes.addressof(routes), route_count=len(routes))
            self._routes = routes
            self._refresh_neighbours(netlink)

    def _refresh_links(self, netlink: Any) -> None:
        links, statuses = {}, list[LinkState]()
        for number, port in enumerate(self._loop.ports):
            try:
                (link,) = netlink.link("get", ifname=port.interface)
            except NetlinkError:
                statuses.append("missing")
                continue
            mtu = link.get_attr("IFLA_MTU")
            self._loop.set_port(number, mtu=mtu, mac=_mac(link.get_attr("IFLA_ADDRESS")))
            links[link["index"]] = Link(number, mtu)
            statuses.append("up" if link["flags"] & _UP == _UP else "down")
        with self._lock:
            if self._is_attached:
                self._attach(links)
            gone = [link.number for index, link in self._links.items() if index not in links]
            self._links = links
        # One may have gone and come back since the last look.
        for number in gone:
            self._loop.note_link(number, "missing", is_news=self._is_attached)
        for number, status in enumerate(statuses):
            self._loop.note_link(number, status, is_news=self._is_attached)

    def _attach(self, links: dict[int, Link]) -> None:
        for index, link in links.items():
            with suppress(OSError):  # It has just gone, and news of that will follow.
                self._loop.ports[link.number].attach(index)

    def _refresh_addresses(self, netlink: Any) -> None:
        own: dict[tuple[int, int], bytes] = {}
        hosts = [
            (ip_address(message.get_attr("IFA_LOCAL") or message.get_attr("IFA_ADDRESS")), message)
            for message in netlink.addr("dump")
        ]
        self.own_addresses = {str(host) for host, _ in hosts}
        for host, message in hosts:
            if message["index"] in self._links and not host.is_link_local:
                own.setdefault((message["index"], host.version), host.packed)
        for index, link in self._links.items():
            ipv4, ipv6 = own.get((index, 4), bytes(4)), own.get((index, 6), bytes(16))
            self._loop.set_port(link.number, ipv4=ipv4, ipv6=ipv6)

    def _refresh_neighbours(self, netlink: Any) -> None:
        known: list[list[tuple[int, Any]]] = [[] for _ in self._loop.ports]
        for message in netlink.neigh("dump"):
            link, host = self._links.get(message["ifindex"]), message.get_attr("NDA_DST")
            if link and host and message["state"] & _USABLE and message.get_attr("NDA_LLADDR"):
                known[link.number].append((address(host), message))
        tables, self._stale = {}, []
        for number, neighbours in enumerate(known):
            # The first row stays zero, for a search to end at.
            tables[number] = table = (Neighbour * (len(neighbours) + 1))()
            neighbours.sort(key=lambda neighbour: neighbour[0])
            for row, (host, message) in zip(table[1:], neighbours, strict=True):
                (row.high, row.low), row.mac[:6] = (
                    halves(host),
                    _mac(message.get_attr("NDA_LLADDR")),
                )
                if message["state"] & _STALE:
                    self._stale.append((row, message["ifindex"], message.get_attr("NDA_DST")))
        with self._loop.held():
            for number, table in tables.items():
                place = ctypes.addressof(table)
                self._loop.set_port(number, neighbours=place, neighbour_count=len(table))
        self._neighbours = tables

    def _confirm_neighbours(self, netlink: Any) -> None:
        """The kernel checks on a stale neighbour only once it hears that it is in use."""
        for row, index, host in self._stale:
            # A NIC does not say which it uses.
            if row.was_used or self._follower:
                row.was_used = False
                family = socket.AF_INET6 if ":" in host else socket.AF_INET
                netlink.neigh(
                    "replace", family=family, dst=host, ifindex=index, flags=_NTF_USE, state=0
                )


def _subscribe(groups: int) -> socket.socket:
    news = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
    news.bind((0, groups))
    return news


def _drain(news: socket.socket) -> None:
    with suppress(OSError):
        while True:
            news.recv(1)


def _mac(text: str) -> bytes:
    return bytes.fromhex(text.replace(":", ""))[:6].ljust(6, b"\0")
