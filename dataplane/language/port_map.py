"""The numbers and roles of the ports that an NF runs on. They are fixed before it is compiled."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

from dataplane.errors import LateenError

MAX_PORTS = 64
#: As in P4's v1model, whose ports have 9 bits.
MAX_PORT_NUMBER = 511


class PortMap:
    """Ports count from 1 in the order of their roles, unless a role is itself a number.

    Unless they are `live`, more are made up as needed. Unless the map `is_closed`, a packet may
    leave by a port that it does not have.
    """

    def __init__(
        self,
        roles: Sequence[str] = (),
        *,
        is_live: bool = False,
        is_routed: bool = False,
        is_closed: bool = False,
    ) -> None:
        self.is_live, self.is_routed, self.is_closed = is_live, is_routed, is_closed or is_live
        given = [number_in(role) for role in roles]
        #: Each port's role by its number, in the order given. It is empty for a bare number.
        self.roles: dict[int, str] = {}
        for position, (role, number) in enumerate(zip(roles, given, strict=True), 1):
            own = self._free(position, given) if number is None else number
            self.roles[own] = role if number is None else ""
        while len(self.roles) < 2 and not is_live:
            self.roles[self._free(1)] = ""
        self._derive()

    def with_roles(self, wanted: Iterable[str]) -> Self:
        """Each role that no port has goes to the first port that is a bare number."""
        for role in wanted:
            if self.number_of(role) is not None:
                continue
            bare = [number for number in self.numbers if not self.roles[number]]
            if self.is_live and not bare:
                raise LateenError(f"the NF needs a port `{role}`. Add --port {role}=INTERFACE.")
            self.roles[bare[0] if bare else self._free(1)] = role
            self._derive()
        return self

    def number_of(self, port: str | int) -> int | None:
        """By a role in any letter case, or by a number."""
        text = str(port).strip()
        if (number := number_in(text)) is not None:
            return number if number in self.roles or not self.is_closed else None
        alike = [n for n, role in self.roles.items() if role and role.lower() == text.lower()]
        return next((n for n in alike if self.roles[n] == text), alike[0] if alike else None)

    def require(self, port: str | int) -> int:
        if (number := self.number_of(port)) is None:
            known = ", ".join(f"{n} ({role})" if role else str(n) for n, role in self.roles.items())
            raise LateenError(f"there is no port `{str(port)[:80]}`. The ports are {known}.")
        return number

    def peer_of(self, port: int) -> int | None:
        """Where a plain `forward()` leads: the two lowest ports are a bump in the wire."""
        if self.is_routed or self.count < 2:
            return None
        return self.second if port == self.first else self.first if port == self.second else None

    def has(self, port: int) -> bool:
        return self.first <= port <= self.last if self.is_dense else port in self.numbers

    def at(self, place: int) -> int:
        return self.first + place if self.is_dense else self.numbers[place]

    def _derive(self) -> None:
        if len(self.roles) > MAX_PORTS:
            raise LateenError(f"there are at most {MAX_PORTS} ports, not {len(self.roles)}")
        self.numbers, self.count = tuple(sorted(self.roles)), len(self.roles)
        self.first, self.second = (*self.numbers, 0, 0)[:2]
        self.last = max(self.numbers, default=0)
        self.is_dense = self.last - self.first == self.count - 1

    def _free(self, number: int, reserved: Sequence[int | None] = ()) -> int:
        while number in self.roles or number in reserved:
            number += 1
        return number


def number_in(role: str) -> int | None:
    """None unless it is a port's number, as that is usually written."""
    is_number = role.isascii() and role.isdecimal() and len(role) <= 3 and str(int(role)) == role
    return int(role) if is_number and int(role) <= MAX_PORT_NUMBER else None


class Role:
    """In an NF's class, `uplink = Role()` makes `self.uplink` the number of that role's port."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, nf: Any, owner: type | None = None) -> int:
        return self if nf is None else nf._port_map.require(self.name)  # type: ignore[return-value]


def roles_of(function: type) -> list[str]:
    attributes = (value for base in reversed(function.__mro__) for value in vars(base).values())
    return [value.name for value in attributes if isinstance(value, Role)]


_current: ContextVar[PortMap | None] = ContextVar("ports", default=None)


def current_ports() -> PortMap:
    return _current.get() or PortMap()


@contextmanager
def made_for(ports: PortMap) -> Iterator[None]:
    """The NFs that are made within it run on these ports."""
    token = _current.set(ports)
    try:
        yield
    finally:
        _current.reset(token)
