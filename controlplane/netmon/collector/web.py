"""The collector's page, its JSON and its metrics. Threads serve them, from copies."""

import asyncio
import json
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from types import SimpleNamespace
from typing import Any

import prometheus_client as prometheus

from controlplane.netmon.collector import metrics, page
from controlplane.netmon.collector.monitor import Monitor
from controlplane.netmon.collector.view import view_of
from dataplane import LateenError

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def _metrics(families: list[Any]) -> str:
    own = prometheus.ProcessCollector(registry=None).collect()
    return prometheus.generate_latest(SimpleNamespace(collect=lambda: [*families, *own])).decode()


#: What is copied from the monitor, how that is written, and its type.
_PAGES: dict[str, tuple[Callable[[Monitor], Any], Callable[[Any], str], str]] = {
    "/": (view_of, page.render, "text/html"),
    "/state": (view_of, json.dumps, "application/json"),
    "/metrics": (lambda m: list(metrics.families_of(m)), _metrics, "text/plain; version=0.0.4"),
    "/healthz": (lambda _: "ok\n", str, "text/plain"),
}


@contextmanager
def serving(monitor: Monitor, host: str, port: int) -> Iterator[None]:
    loop = asyncio.get_running_loop()

    class Handler(BaseHTTPRequestHandler):
        timeout = 30

        def do_GET(self) -> None:
            if (found := _PAGES.get(self.path.partition("?")[0])) is None:
                self.send_error(HTTPStatus.NOT_FOUND)
                return
            take, write, kind = found

            async def copy() -> Any:
                return take(monitor)

            content = write(asyncio.run_coroutine_threadsafe(copy(), loop).result()).encode()
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Content-Security-Policy", _POLICY)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *arguments: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, *arguments: Any) -> None:
            if not isinstance(sys.exception(), ConnectionError):
                super().handle_error(*arguments)

        def server_bind(self) -> None:
            """Without looking the host's name up."""
            TCPServer.server_bind(self)

    try:
        server = Server((host.strip("[]"), port), Handler)
    except OSError as error:
        raise LateenError(f"cannot serve on {host}:{port}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
