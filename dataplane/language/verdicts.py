"""What becomes of a packet."""

from dataclasses import dataclass

from dataplane.errors import LateenError
from dataplane.language.port_map import MAX_PORT_NUMBER

MAX_REASONS, MAX_REASON_LENGTH = 1000, 80
MAX_HELD_REASONS = 8
TO_CONTROLLER = "sent to the controller"

#: A forwarded packet's *way* is 0 for the usual one, a port's number plus 1, or one of these.
NO_PORT, REPLY, FLOOD, MULTICAST, RECIRCULATE = range(MAX_PORT_NUMBER + 2, MAX_PORT_NUMBER + 7)
#: With those, the features that an NF may use. `UNICAST` stands for all the ports.
UNICAST, MIRROR, FRAGMENT = range(1, 4)
#: And those of a P4 program, which makes up to `MAX_REPLICAS` copies itself.
REPLICATE, CLONE_INGRESS, CLONE_EGRESS, REPEAT = range(4, 8)
MAX_REPLICAS = 64


@dataclass(frozen=True)
class Verdict:
    """The result of `process`. Make one with `forward()` or `drop(reason)`."""

    reason: str | None
    _way: int = 0

    @property
    def forwarded(self) -> bool:
        return self.reason is None

    @property
    def dropped(self) -> bool:
        return self.reason is not None


def forward(port: int | None = None) -> Verdict:
    """Send the packet on, with the changes made to it: by this port, or else the usual way."""
    return Verdict(None, 0 if port is None else way_to(port))


def reply() -> Verdict:
    """Send the packet back by the port that it came from."""
    return Verdict(None, REPLY)


def flood() -> Verdict:
    """Send the packet by every port but the one that it came from."""
    return Verdict(None, FLOOD)


def recirculate() -> Verdict:
    """Parse the packet as it is now, and give it to `process` again."""
    return Verdict(None, RECIRCULATE)


def drop(reason: str) -> Verdict:
    """Discard the packet, and count it under `reason`."""
    if not (isinstance(reason, str) and reason.isprintable() and reason.strip()):
        raise LateenError('a drop needs a reason on one line, such as drop("table full")')
    if len(reason) > MAX_REASON_LENGTH:
        raise LateenError(f"a drop's reason has at most {MAX_REASON_LENGTH} characters")
    return Verdict(reason)


def way_to(port: int) -> int:
    return port + 1 if 0 <= port <= MAX_PORT_NUMBER else NO_PORT


# The compiler knows these two itself.


def by_way(way: int) -> Verdict:
    return Verdict(None, way)


def may_use(verdict: Verdict, *features: int) -> bool:
    """False if neither this verdict nor the code before it can have used any of them.

    So an NF pays only for what it uses. Without `features`, it asks about all.
    """
    return True
