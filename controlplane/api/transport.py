"""gRPC's two ends: on a Unix socket, or on TCP with mutual TLS."""

import socket
from pathlib import Path

import grpc

from controlplane.api import MAX_MESSAGE_SIZE
from controlplane.api.addresses import Tls, grpc_target
from dataplane import LateenError

SERVER_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_SIZE),
    # A second server must not share the port unnoticed.
    ("grpc.so_reuseport", 0),
    # A peer that vanishes gives up its streams, and with them its place as the primary.
    ("grpc.keepalive_time_ms", 60_000),
)
#: For a client that only sends, and would not learn for minutes that its server's host has gone.
PINGING = (("grpc.keepalive_time_ms", 10_000), ("grpc.http2.ping_timeout_ms", 10_000))
PINGS_ALLOWED = (("grpc.http2.min_ping_interval_without_data_ms", 5_000),)
_CLIENT_OPTIONS = (
    ("grpc.max_receive_message_length", 16 * MAX_MESSAGE_SIZE),
    ("grpc.enable_http_proxy", 0),
    # So that a client finds a restarted server soon, whatever other clients have found.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
)


def channel_to(
    place: Path | str, tls: Tls | None, *more: tuple[str, int | str], checks: bool = True
) -> grpc.Channel:
    """`checks` is whether the TLS files are checked first."""
    options = (*_CLIENT_OPTIONS, *more)
    if isinstance(place, Path):
        return grpc.insecure_channel(grpc_target(place), options)
    return grpc.secure_channel(place, _credentials(tls, checks), options)


def async_channel_to(place: Path | str, tls: Tls | None) -> grpc.aio.Channel:
    if isinstance(place, Path):
        return grpc.aio.insecure_channel(grpc_target(place), _CLIENT_OPTIONS)
    return grpc.aio.secure_channel(place, _credentials(tls), _CLIENT_OPTIONS)


def _credentials(tls: Tls | None, checks: bool = True) -> grpc.ChannelCredentials:
    assert tls is not None
    cert, key, ca = tls.read(checks=checks)
    return grpc.ssl_channel_credentials(ca, key, cert)


def listen(server: grpc.Server | grpc.aio.Server, place: Path | str, tls: Tls | None) -> None:
    try:
        if isinstance(place, Path):
            _make_way(place)
            server.add_insecure_port(grpc_target(place))
        else:
            assert tls is not None
            cert, key, ca = tls.read()
            mutual = grpc.ssl_server_credentials([(key, cert)], ca, require_client_auth=True)
            server.add_secure_port(place, mutual)
    except OSError as error:
        raise LateenError(f"cannot listen on {place}: {error.strerror}") from None
    except RuntimeError:
        raise LateenError(f"cannot listen on {place}: it is in use, or not allowed") from None


def _make_way(path: Path) -> None:
    """gRPC would take the place of any socket, even one that is in use."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not path.is_socket():
        raise LateenError(f"cannot listen on {path}: it exists, and is not a socket")
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(str(path)) == 0:
            raise LateenError(f"another daemon is listening on {path}")
