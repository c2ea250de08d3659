"""The setting that says where records go."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import WrapValidator

from lateen import HostFile

#: With IANA's ports. Without `+tcp` they use UDP.
_SCHEMES = {"ipfix": 4739, "ipfix+tcp": 4739, "syslog": 514, "syslog+tcp": 601}
_FORMS = "a file, ipfix://HOST:PORT or syslog://HOST:PORT; ipfix+tcp and syslog+tcp use TCP"


class Collector(NamedTuple):
    format: str
    is_tcp: bool
    host: str
    port: int


def collector_of(destination: str) -> Collector | None:
    """None for a file."""
    first, colon, _ = destination.strip().lower().partition(":")
    scheme = first.removesuffix("+udp")
    if "://" not in destination and not (colon and scheme in _SCHEMES):
        return None
    parts = urlsplit(destination.strip())
    has_more = parts.path.strip("/") or parts.query or parts.fragment or parts.username
    if (parts.hostname or "").count(":") or parts.netloc.count(":") < 2:
        port = parts.port
    else:
        raise ValueError("write an IPv6 address in brackets, as in ipfix://[2001:db8::1]:4739")
    if scheme not in _SCHEMES or not parts.hostname or has_more or port == 0:
        raise ValueError(f"expected {_FORMS}")
    form, _, transport = scheme.partition("+")
    host = parts.hostname.encode("idna").decode()
    return Collector(form, bool(transport), host, port or _SCHEMES[scheme])


def _checked(given: Any, as_file: Callable[[Any], str]) -> str:
    if isinstance(given, str) and not given.strip():
        return ""
    if isinstance(given, bool):
        raise ValueError(f"expected {_FORMS}")
    return given.strip() if collector_of(str(given)) else as_file(given)


#: Empty for nowhere.
Destination = Annotated[HostFile, WrapValidator(_checked)]
