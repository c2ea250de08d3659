"""A pod for other nodes' agents to probe, and a backend for the Service that they check."""

import signal
import socket
import sys
from contextlib import suppress

from controlplane.netmon import RESPONDER_PORT


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    has_ipv6 = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if has_ipv6 else socket.AF_INET
    server = socket.create_server(("", RESPONDER_PORT), family=family, dualstack_ipv6=has_ipv6)
    while True:
        with suppress(OSError):
            server.accept()[0].close()


if __name__ == "__main__":
    main()
