"""What becomes of a packet."""

from dataclasses import dataclass

from dataplane.errors import LateenError

MAX_REASON_LENGTH = 80
TO_CONTROLLER = "sent to the controller"


@dataclass(frozen=True)
class Verdict:
    """The result of `process`. Make one with `forward()` or `drop(reason)`."""

    reason: str | None

    @property
    def forwarded(self) -> bool:
        return self.reason is None

    @property
    def dropped(self) -> bool:
        return self.reason is not None


def forward() -> Verdict:
    """Send the packet on, with the changes made to it."""
    return Verdict(None)


def drop(reason: str) -> Verdict:
    """Discard the packet, and count it under `reason`."""
    if not (isinstance(reason, str) and reason.isprintable() and reason.strip()):
        raise LateenError('a drop needs a reason on one line, such as drop("table full")')
    if len(reason) > MAX_REASON_LENGTH:
        raise LateenError(f"a drop's reason has at most {MAX_REASON_LENGTH} characters")
    return Verdict(reason)
