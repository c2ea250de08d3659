"""For a controller that speaks gRPC: addresses and mutual TLS, as the daemon has them."""

from controlplane.api.addresses import Tls, host_and_port, resolve
from controlplane.api.transport import SERVER_OPTIONS, channel_to, listen

__all__ = ["SERVER_OPTIONS", "Tls", "channel_to", "host_and_port", "listen", "resolve"]
