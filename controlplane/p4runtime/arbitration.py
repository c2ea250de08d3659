"""Which of a device's controllers is the primary (section 5 of the specification)."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from finsy.proto import p4r
from grpc import StatusCode

from controlplane.api.errors import ControlError
from controlplane.p4runtime import PORT_METADATA, Header
from controlplane.p4runtime.entity import to_bytes

MAX_CONTROLLERS = 32
#: What may wait for a slow controller. Packets beyond it are lost, and counted.
MAX_QUEUED_BYTES = 4 << 20
_OVERHEAD = 256


def role_of(name: str, deprecated_id: int) -> str:
    """The default role has no name."""
    return name or (f"#{deprecated_id}" if deprecated_id else "")


def _number(election_id: p4r.Uint128 | None) -> int | None:
    return None if election_id is None else election_id.high << 64 | election_id.low


@dataclass
class Group:
    """The controllers of one role."""

    device_id: int
    name: str
    role: p4r.Role | None
    members: list["Controller"] = field(default_factory=list)
    #: The highest election id that any of them ever had.
    highest: int | None = None

    @property
    def primary(self) -> "Controller | None":
        candidates = (member for member in self.members if member.election_id is not None)
        return next((member for member in candidates if member.election_id == self.highest), None)

    def advise(self, members: list["Controller"]) -> None:
        primary = self.primary
        for member in members:
            update = p4r.MasterArbitrationUpdate(device_id=self.device_id, role=self.role)
            if self.highest is not None:
                update.election_id.high, update.election_id.low = divmod(self.highest, 1 << 64)
                update.election_id.SetInParent()
            code, message = StatusCode.OK, "you are the primary"
            if member is not primary:
                code = StatusCode.ALREADY_EXISTS if primary else StatusCode.NOT_FOUND
                message = "another is the primary" if primary else "there is no primary"
            update.status.code, update.status.message = code.value[0], message
            if not member.offer(p4r.StreamMessageResponse(arbitration=update), 2):
                member.end(ControlError(StatusCode.RESOURCE_EXHAUSTED, "the stream goes unread"))


class Controller:
    """One stream."""

    def __init__(self) -> None:
        self.group: Group | None = None
        self.election_id: int | None = None
        self._queue: deque[p4r.StreamMessageResponse] = deque()
        self._queued_bytes = 0
        self._news = asyncio.Event()
        self._has_ended = False
        self._error: ControlError | None = None

    @property
    def is_primary(self) -> bool:
        return self.group is not None and self.group.primary is self

    def check_unchanged(self, update: p4r.MasterArbitrationUpdate) -> None:
        wanted = update.device_id, role_of(update.role.name, update.role.id)
        if self.group and wanted != (self.group.device_id, self.group.name):
            message = "a stream cannot change its device or its role"
            raise ControlError(StatusCode.FAILED_PRECONDITION, message)

    def offer(self, response: p4r.StreamMessageResponse, allowance: int = 1) -> bool:
        """Queue a message, if there is room."""
        if self._queued_bytes > allowance * MAX_QUEUED_BYTES:
            return False
        self._queued_bytes += response.ByteSize() + _OVERHEAD
        self._queue.append(response)
        self._news.set()
        return True

    def end(self, error: ControlError | None) -> None:
        if not self._has_ended:
            self._has_ended, self._error = True, error
            self._news.set()

    def leave(self) -> None:
        if self.group and self in self.group.members:
            was_primary = self.is_primary
            self.group.members.remove(self)
            self.group.advise(self.group.members if was_primary else [])

    async def responses(self) -> AsyncIterator[p4r.StreamMessageResponse]:
        while self._queue or not self._has_ended:
            if self._queue:
                self._queued_bytes -= self._queue[0].ByteSize() + _OVERHEAD
                yield self._queue.popleft()
            else:
                self._news.clear()
                await self._news.wait()
        if self._error:
            raise self._error


class Controllers:
    """Those of one device. Every role has access to all of it."""

    def __init__(self, device_id: int) -> None:
        self.lost_packet_ins = self.lost_digests = 0
        self._device_id = device_id
        self._groups: dict[str, Group] = {}

    def arbitrate(self, controller: Controller, update: p4r.MasterArbitrationUpdate) -> None:
        if update.role.HasField("config"):
            raise ControlError(StatusCode.INVALID_ARGUMENT, "a role takes no config")
        group = controller.group or self._group_with_room(update)
        election_id = _number(update.election_id if update.HasField("election_id") else None)
        others = (member.election_id for member in group.members if member is not controller)
        if election_id is not None and election_id in others:
            message = "another controller has this election id"
            raise ControlError(StatusCode.INVALID_ARGUMENT, message)
        before = group.primary, group.highest
        if controller.group is None:
            group.members.append(controller)
        controller.group, controller.election_id = group, election_id
        if election_id is not None:
            group.highest = max(group.highest or 0, election_id)
        has_changed = (group.primary, group.highest) != before
        group.advise(group.members if has_changed else [controller])

    def check_primary(self, role: str, election_id: p4r.Uint128 | None) -> None:
        if role and role not in self._groups:
            raise ControlError(StatusCode.NOT_FOUND, f"there is no role `{role[:80]}`")
        primary = self._groups[role].primary if role in self._groups else None
        if primary is None or primary.election_id != _number(election_id):
            raise ControlError(StatusCode.PERMISSION_DENIED, "only the primary controller writes")

    def packet_in(self, port: int, frame: bytes, header: Header | None) -> None:
        packet = p4r.PacketIn(payload=frame)
        if header is None:
            packet.metadata.add(metadata_id=PORT_METADATA, value=bytes([port]))
        else:
            size = -(-sum(width for _, width in header) // 8)
            packet.payload, bits, left = (
                frame[size:],
                int.from_bytes(frame[:size].ljust(size, b"\0")),
                8 * size,
            )
            for number, width in header:
                left -= width
                packet.metadata.add(
                    metadata_id=number, value=to_bytes(bits >> left & (1 << width) - 1)
                )
        self.lost_packet_ins += not self._offer(p4r.StreamMessageResponse(packet=packet))

    def digests(self, message: bytes, count: int) -> None:
        """Without a message, so many are lost already."""
        if not (message and self._offer(p4r.StreamMessageResponse.FromString(message))):
            self.lost_digests += count

    def close(self) -> None:
        for group in self._groups.values():
            for member in group.members:
                member.end(ControlError(StatusCode.UNAVAILABLE, "the deployment was stopped"))

    def _offer(self, response: p4r.StreamMessageResponse) -> bool:
        """To each role's primary. Return whether any has taken it."""
        primaries = filter(None, (group.primary for group in self._groups.values()))
        taken = [primary.offer(response) for primary in primaries]
        return any(taken)

    def _group_with_room(self, update: p4r.MasterArbitrationUpdate) -> Group:
        name = role_of(update.role.name, update.role.id)
        streams = sum(len(group.members) for group in self._groups.values())
        if max(streams + 1, len({*self._groups, name})) > MAX_CONTROLLERS:
            message = f"a device has at most {MAX_CONTROLLERS} controllers, and as many roles"
            raise ControlError(StatusCode.RESOURCE_EXHAUSTED, message)
        role = update.role if name else None
        return self._groups.setdefault(name, Group(self._device_id, name, role))
