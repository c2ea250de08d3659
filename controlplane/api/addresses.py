"""Where a daemon listens, and what it takes to reach it there."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dataplane import LateenError

ADDRESS_VARIABLE = "LATEEN_ADDRESS"
SYSTEM_SOCKET = Path("/run/lateen/lateen.sock")
_LONGEST_SOCKET_PATH = 107
_WHY_TLS = "whoever can deploy an NF can run code as the daemon's user"
_HOST_AND_PORT = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]*):(\d{1,5})")


@dataclass(frozen=True)
class Tls:
    """PEM files: one's own certificate and key, and the authority that signs the other side's."""

    cert: Path
    key: Path
    ca: Path

    @classmethod
    def of(cls, cert: Path | None, key: Path | None, ca: Path | None) -> Self | None:
        if cert and key and ca:
            return cls(cert, key, ca)
        if cert or key or ca:
            raise LateenError("mutual TLS needs all of --tls-cert, --tls-key and --tls-ca")
        return None

    def read(self, *, checks: bool = True) -> tuple[bytes, bytes, bytes]:
        try:
            cert, key, ca = (Path(file).read_bytes() for file in (self.cert, self.key, self.ca))
        except OSError as error:
            raise LateenError(f"{error.filename}: {error.strerror}") from None
        if checks:
            self._check()
        return cert, key, ca

    def _check(self) -> None:
        """gRPC takes any bytes, and then fails without saying why."""
        import ssl

        context, problem = (
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
            f"{self.ca} is not a certificate",
        )
        try:
            context.load_verify_locations(self.ca)
            problem = f"{self.cert} and {self.key} are not a certificate and its unencrypted key"
            context.load_cert_chain(self.cert, self.key, password="")
        except OSError:
            raise LateenError(f"{problem}, in PEM form") from None


def default_address() -> str:
    """Root's daemon has the system's socket, and anyone else's has one in their home."""
    if address := os.environ.get(ADDRESS_VARIABLE):
        return address
    own = Path.home() / ".local/state/lateen/lateen.sock"
    return f"unix:{SYSTEM_SOCKET if os.geteuid() == 0 else own}"


def socket_path(address: str) -> Path | None:
    """None unless it is a Unix socket's."""
    text = address.strip()
    if not (text.lower().startswith(("unix:", "/", "./", "../", "~")) or text.endswith(".sock")):
        return None
    path = Path(re.sub(r"(?i)^unix:(//(?=/))?", "", text)).expanduser().absolute()
    if len(os.fsencode(path)) > _LONGEST_SOCKET_PATH:
        raise LateenError(f"{path}: a socket's path has at most {_LONGEST_SOCKET_PATH} bytes")
    return path


def resolve(address: str, tls: Tls | None, why_tls: str = _WHY_TLS) -> Path | str:
    """A Unix socket's path, or HOST:PORT."""
    text = address.strip()
    if path := socket_path(text):
        return path
    try:
        host, port = host_and_port(re.sub(r"(?i)^tcp:(//)?(?=.*:)", "", text))
    except LateenError:
        raise LateenError(f"an address is unix:PATH or HOST:PORT, not `{address}`") from None
    if tls is None:
        raise LateenError(
            f"{address}: {why_tls}, so TCP needs mutual TLS. "
            "Give --tls-cert, --tls-key and --tls-ca, or use unix:PATH."
        )
    return f"{host}:{port}"


def host_and_port(text: str) -> tuple[str, int]:
    """Without a host, it is this machine alone."""
    match = _HOST_AND_PORT.fullmatch(f":{text}" if text.isdecimal() else text)
    if not match or not 0 < int(match[2]) <= 0xFFFF:
        raise LateenError(f"expected HOST:PORT, such as 127.0.0.1:9641, not `{text}`")
    return match[1] or "127.0.0.1", int(match[2])


def grpc_target(place: Path | str) -> str:
    from urllib.parse import quote

    return f"unix:{quote(str(place))}" if isinstance(place, Path) else place
