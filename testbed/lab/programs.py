"""The servers and clients that run in a lab."""

import json
import re
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from dataplane import LateenError
from testbed.lab.namespaces import Host

IPERF_PORT = 5201
# -q leaves out the user's own configuration.
CURL = ("curl", "-q", "-sSf", "--noproxy", "*")


def require(*programs: str) -> None:
    if missing := [program for program in programs if not shutil.which(program)]:
        raise LateenError(
            f"this needs {' and '.join(missing)}. `lateen doctor` says how to get it."
        )


def serve_http(host: Host, port: int, cleanup: ExitStack) -> None:
    """Each answer has the host's name, and the address that the request came from."""
    _serve(host, port, lambda client: [f"{host.name} {client}".encode()], cleanup)


def serve_slowly(host: Host, port: int, content: bytes, rate: int, cleanup: ExitStack) -> None:
    """At `rate` bytes a second."""

    def parts(_: str) -> Iterator[bytes]:
        for start in range(0, len(content), size := rate // 50):
            yield content[start : start + size]
            time.sleep(1 / 50)

    _serve(host, port, parts, cleanup)


def _serve(
    host: Host, port: int, answer: Callable[[str], Iterable[bytes]], cleanup: ExitStack
) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            self.wfile.writelines(answer(self.client_address[0]))

        def log_message(self, *arguments: Any) -> None:
            pass

    with host.entered():
        server = cleanup.enter_context(ThreadingTCPServer(("0.0.0.0", port), Handler))
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    cleanup.callback(server.shutdown)


def curl(host: Host, url: str) -> tuple[str, str]:
    """The server that answered, and the address that it saw."""
    server, seen = host.run([*CURL, "-m", 5, url]).split()
    return server, seen


def iperf3(client: Host, server: Host, address: str, seconds: int, *options: str) -> dict[str, Any]:
    listener = server.start(["iperf3", "-s", "-1", "--forceflush"], stdout=subprocess.PIPE)
    assert listener.stdout is not None
    next(line for line in listener.stdout if b"listening" in line)
    command = ["iperf3", "-c", address, "-t", seconds, "--connect-timeout", 5000, "--json"]
    result = json.loads(client.run([*command, *options], seconds + 20))
    if "error" in result:
        raise LateenError(f"iperf3 failed: {result['error']}")
    return {
        "bits_per_second": round(result["end"]["sum_received"]["bits_per_second"]),
        "retransmissions": result["end"]["sum_sent"]["retransmits"],
    }


def ping(host: Host, address: str, count: int = 5) -> dict[str, Any]:
    output = host.run(["env", "LC_ALL=C", "ping", "-n", "-c", count, "-i", 0.2, "-W", 2, address])
    times = sorted(map(float, re.findall(r"time=([\d.]+)", output)))
    return {"sent": count, "answered": len(times), "median_ms": times[len(times) // 2]}
