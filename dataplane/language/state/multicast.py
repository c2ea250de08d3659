"""Multicast groups."""

from collections.abc import Iterable, Mapping

from dataplane.language.bits import u16, u32, u64
from dataplane.language.packets.packet import Packet
from dataplane.language.port_map import current_ports
from dataplane.language.records import Record
from dataplane.language.state.table import Table
from dataplane.language.verdicts import MULTICAST, Verdict, by_way


class Member(Record):
    group: u32
    port: u16


class MulticastGroups:
    """Sets of ports. They are rows of the table `members`, which the API can change."""

    def __init__(
        self,
        groups: Mapping[int, Iterable[int]] = {},
        *,
        size: int = 4096,
        idle: float | None = None,
    ) -> None:
        """`size` counts the members of all groups. With `idle`, those that `join` expire."""
        members = dict.fromkeys(Member(g, port) for g, ports in groups.items() for port in ports)
        self.members = Table(Member, size=max(size, len(members)), idle=idle)
        self._ports = current_ports()
        for member in members:
            self.members.add(member)

    def has(self, group: int, port: int) -> bool:
        return Member(group, port) in self.members

    def join(self, group: int, port: int) -> bool:
        """False if there is no room. Joining again restarts the idle time."""
        return self.members.get_or_insert(Member(group, port)) is not None

    def leave(self, group: int, port: int) -> None:
        member = self.members.peek(Member(group, port))
        if member is not None:
            self.members.remove(member)

    def send(self, packet: Packet, group: int, *, to_sender: bool = False) -> Verdict:
        """The verdict that sends a copy by each of the group's ports but the packet's own."""
        members = 0
        for place in range(self._ports.count):
            port = self._ports.at(place)
            if (to_sender or port != packet.ingress_port) and self.has(group, port):
                members = u64(members | 1 << place)
        packet._members = members
        return by_way(MULTICAST)
