"""Who may call what, and the log of who has changed what."""

import logging
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, NamedTuple

from grpc import StatusCode

from controlplane.api.errors import ControlError
from dataplane import LateenError
from dataplane.errors import did_you_mean

log = logging.getLogger("lateen")

_READING = {
    *"ListDeployments GetDeployment GetCounters GetReport ReadEntries WatchEvents".split(),
    *"WatchRecords GetResidency GetOverload GetDefence ListHooks ReadHook ListPredictors".split(),
    *"Capabilities GetForwardingPipelineConfig Read".split(),
}
_WRITING = {
    *"WriteEntries FlushEntries MoveEntries LiftRules".split(),
    *"Write StreamChannel SetForwardingPipelineConfig".split(),
}
#: The methods of each role but `admin`, which has them all. So a new method is for that alone.
_METHODS = {"read": _READING, "standby": _READING | {"Follow"}, "write": _READING | _WRITING}
ROLES = (*_METHODS, "admin")
ANYONE_ELSE, LOCAL = "*", "the daemon's own user"

#: Whoever made the call that is under way, for the events that it causes.
caller: ContextVar[str] = ContextVar("caller", default="")


class Caller(NamedTuple):
    name: str
    #: None for a certificate that has none.
    role: str | None
    place: str = ""

    def __str__(self) -> str:
        return f"{self.name} at {self.place}" if self.place else self.name


class Roles:
    """Each assignment is NAME=ROLE. Without any, every certificate is an `admin`."""

    def __init__(self, assignments: Iterable[str] = ()) -> None:
        self._by_name: dict[str, str] = {}
        for text in assignments:
            name, _, role = (part.strip().casefold() for part in text.rpartition("="))
            if not name:
                raise LateenError(f"--role is NAME=ROLE, with a certificate's name, not `{text}`")
            if role not in ROLES:
                raise LateenError(f"there is no role `{role}`. {did_you_mean(role, ROLES)}")
            if self._by_name.setdefault(name, role) != role:
                raise LateenError(f"--role gives `{name}` two roles")

    def identify(self, context: Any) -> Caller:
        """By a certificate's common name, or else by its first alternative name."""
        found = context.auth_context()
        if b"ssl" not in found.get("transport_security_type", ()):
            return Caller(LOCAL, "admin")
        names = found.get("x509_common_name") or found.get("x509_subject_alternative_name")
        name = next(iter(names or ()), b"").decode(errors="replace")
        default = self._by_name.get(ANYONE_ELSE) if self._by_name else "admin"
        place = context.peer().partition(":")[2].replace("%5B", "[").replace("%5D", "]")
        return Caller(repr(name), self._by_name.get(name.casefold(), default), place)


def check(who: Caller, method: str) -> None:
    if who.role is None:
        message = f"the certificate {who.name} has no role. Give it one with `serve --role`."
        raise ControlError(StatusCode.PERMISSION_DENIED, message)
    if who.role != "admin" and method not in _METHODS[who.role]:
        message = (
            f"the certificate {who.name} has the role `{who.role}`, which cannot call {method}"
        )
        raise ControlError(StatusCode.PERMISSION_DENIED, message)


def audit(who: Caller, method: str, request: Any, code: StatusCode) -> None:
    """All but reading, and every refusal. The request's text is quoted, so it stays on its line."""
    if code == StatusCode.PERMISSION_DENIED or method not in _READING | {"Follow"}:
        fields = ("name", "deployment", "device_id", "table", "command")
        subjects = (value for field in fields if (value := getattr(request, field, None)))
        log.info(
            "%s called %s%s: %s", who, method, "".join(f" {s!r:.100}" for s in subjects), code.name
        )
