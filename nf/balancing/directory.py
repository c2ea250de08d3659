"""A balancer's services and backends as data, which change with nothing compiled."""

from collections.abc import Iterable
from typing import Any, get_args

from lateen import (
    Address,
    Counter,
    Flow,
    Flow4,
    Maglev,
    NoRoomError,
    PrefixSet,
    Register,
    Table,
    address,
    room_for,
    u8,
    u16,
    u32,
)
from nf.balancing.members import Endpoint, Identity, Listed, Member, Members, Status
from nf.balancing.services import MAX_BACKENDS, MAX_SERVICES, MAX_SLOTS, Backend, Service, Services

ACTIVE, DRAINING, DOWN, REMOVED = range(4)
_CODES = {status: code for code, status in enumerate(get_args(Status))}
#: The most numbers that backends can have, with those that are removed.
NUMBERS = 2 * MAX_BACKENDS
_FEW_NUMBERS = 1 << 14


class Directory:
    """Of one IP version."""

    def __init__(self, config: Services, version: int) -> None:
        self.config, self.version = config, version
        self.flow_type: Any = Flow4 if version == 4 else Flow
        self.address_type = u32 if version == 4 else Address
        services = self.own(config)
        self.backend_count = sum(len(service.backends) for service in services)
        self.numbers = _FEW_NUMBERS if 4 * self.backend_count <= _FEW_NUMBERS else NUMBERS
        groups = min(room_for(len(services), 32), MAX_SERVICES, MAX_SLOTS // config.maglev_size)
        self.vips = PrefixSet(self.address_type, room=groups)
        self.ports = PrefixSet(u16, room=groups)
        self.service_numbers = Table(Endpoint, u16, size=groups)
        self.backends = Register(Endpoint, self.numbers)
        self.statuses = Register(u8, self.numbers)
        self.opened = Counter(self.numbers)
        # A backend's number plus one, by the number that it had before an update.
        self.renumbered = Register(u32, NUMBERS)
        self.maglev = Maglev(self.flow_type, config.maglev_size, groups, self.numbers)
        self.members = Members(self.numbers, groups)

    def own(self, config: Services) -> list[Service]:
        return [service for service in config.services if service.vip.version == self.version]

    @property
    def listed(self) -> list[Listed]:
        return [*self.members.listed.values()]

    def configure(self, config: Services) -> None:
        """Only the services that have changed cost any time."""
        known, services = self.members, {service.name: service for service in self.own(config)}
        changed = [
            service
            for name, service in services.items()
            if name not in known.listed or [known.listed[name].service] != [service]
        ]
        if len(services) > self.maglev.groups:
            raise NoRoomError(f"it has room for {self.maglev.groups:,} services")
        known.check_room(self.identity(s, backend) for s in changed for backend in s.backends)
        self.check_room(changed)
        has_other_vips = services.keys() != known.listed.keys()
        for name in known.listed.keys() - services.keys():
            gone = known.listed.pop(name)
            known.free_groups.append(gone.group)
            self._set_statuses(dict.fromkeys(gone.members, "removed"))
        for service in changed:
            self._list(service)
        known.listed = {name: known.listed[name] for name in services}
        if has_other_vips:
            self.service_numbers.replace({each.vip: each.group for each in self.listed})
            self.vips.replace(int(service.vip) for service in services.values())
            self.ports.replace(service.port for service in services.values())
        self.note_hosts()

    def set_statuses(self, statuses: dict[Member, Status]) -> None:
        """Of members that are listed."""
        for member, status in statuses.items():
            member.status = status
        # New connections first, or one that leaves a dead backend could be given to it again.
        for name in {member.identity["service"] for member in statuses}:
            self._share_out(self.members.listed[name])
        self._set_statuses(statuses)

    def forget(self, members: Iterable[Member]) -> None:
        """They are removed, and have no connection left."""
        for member in members:
            self.members.forget(member)
        self.note_hosts()

    def export_state(self) -> list[tuple[int, Identity]]:
        return [(member.number, member.identity) for member in self.members.by_identity.values()]

    def import_state(self, identities: list[tuple[int, Identity]]) -> None:
        moves = {}
        for former, identity in identities:
            member = self.members.find(identity)
            if member is None and len(self.members.by_identity) < self.numbers:
                member = self._add(identity) if self.can_drain(identity) else None
                self._set_statuses({member: "removed"} if member else {})
            if member is not None:
                self.renumbered[former], moves[former] = member.number + 1, member.number
        self.opened.renumber(moves)
        self.note_hosts()

    def _list(self, service: Service) -> None:
        known, members = self.members, []
        for backend in service.backends:
            identity = self.identity(service, backend)
            members.append(member := known.find(identity) or self._add(identity))
            member.listing = service, backend
        former = known.listed.get(service.name)
        self._set_statuses(
            dict.fromkeys({*(former.members if former else ())} - {*members}, "removed")
        )
        self._set_statuses({member: member.due for member in members})
        group = former.group if former else known.free_groups.pop()
        vip = Endpoint(address(service.vip), service.port, service.protocol)
        hosts = [member.host for member in members]
        known.listed[service.name] = listed = Listed(service, group, vip, members, hosts)
        self._share_out(listed)
        self.note_service(listed)

    def _add(self, identity: Identity) -> Member:
        member = self.members.add(identity)
        host, port, protocol = member.endpoint
        self.backends[member.number] = Endpoint(address(host), port, protocol)
        if member.number in self.members.reused:
            self.opened.reset(member.number)
        self.prepare(member)
        return member

    def _set_statuses(self, statuses: dict[Member, Status]) -> None:
        for member, status in statuses.items():
            member.status, code = status, _CODES[status]
            is_idle = code == ACTIVE and member.listing and member.listing[1].weight == 0
            code = DRAINING if is_idle else code
            if code != self.members.codes.get(member.number, ACTIVE):
                self.statuses[member.number] = self.members.codes[member.number] = code

    def _share_out(self, listed: Listed) -> None:
        """Give a service's new connections to its active backends."""
        active = {
            member.number: (member.identity["backend"], backend.weight)
            for member, backend in zip(listed.members, listed.service.backends, strict=True)
            if member.status == "active"
        }
        self.maglev.fill(listed.group, active)

    # What subclasses add.

    def identity(self, service: Service, backend: Backend) -> Identity:
        return {"service": service.name, "backend": service.name_of(backend)}

    def check_room(self, services: list[Service]) -> None:
        """Raise `NoRoomError` unless these can be listed."""

    def can_drain(self, identity: Identity) -> bool:
        """Whether the connections of a backend that is no longer listed can go on."""
        return True

    def prepare(self, member: Member) -> None:
        """It has just been given its number."""

    def note_service(self, listed: Listed) -> None:
        """It is new, or has changed."""

    def note_hosts(self) -> None:
        """Members have come or gone."""
