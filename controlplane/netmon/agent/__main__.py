"""`lateen-agent`."""

import argparse
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path

# gRPC reads this as it is imported.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
# gRPC has its own TLS, yet imports asyncio, which would load 4 MiB of OpenSSL.
if sys.modules.setdefault("ssl", None) is None:  # type: ignore[arg-type]
    import asyncio  # noqa: F401

    del sys.modules["ssl"]

from controlplane.api import netmon_pb2 as pb
from controlplane.api.addresses import Tls, resolve
from controlplane.netmon.agent.check_probes import Resolver
from controlplane.netmon.agent.checking import Checker
from controlplane.netmon.agent.passive import Passive
from controlplane.netmon.agent.probing import TICKS_A_SECOND, Prober
from controlplane.netmon.agent.uplink import Uplink
from dataplane.bpf.bundle import Bundle
from dataplane.bpf.syscall import check_privileges
from dataplane.errors import LateenError

log = logging.getLogger("lateen")

_BUILDER = "controlplane.netmon.building"


def main() -> None:
    parser = argparse.ArgumentParser("lateen-agent", description="Watch this node's network.")
    add = parser.add_argument
    add("--collector", required=True, metavar="HOST:PORT")
    add(
        "--node",
        default=socket.gethostname(),
        help="its name in Kubernetes; by default, the host's",
    )
    for name, what in (("cert", "certificate"), ("key", "key"), ("ca", "authority")):
        add(f"--tls-{name}", required=True, type=Path, metavar="FILE", help=f"the agents' {what}")
    add("--program", type=Path, metavar="FILE", help=f"what `python -m {_BUILDER}` has written")
    add(
        "--namespaces",
        type=Path,
        metavar="FOLDER",
        help="the pods' network namespaces, such as /run/netns, to count traffic inside them",
    )
    add(
        "--resolv-conf",
        type=Path,
        default="/etc/resolv.conf",
        metavar="FILE",
        help="one like the pods' own, which names cluster DNS; by default, %(default)s",
    )
    given = parser.parse_args()
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda *_: sys.exit())
    try:
        tls = Tls(given.tls_cert, given.tls_key, given.tls_ca)
        address, prober = str(resolve(given.collector, tls)), Prober()
        checker = Checker(prober, _resolver(given.resolv_conf))
        with ExitStack() as cleanup:
            if passive := _passive(given.program, given.namespaces):
                cleanup.callback(passive.close)
            run(passive, prober, checker, Uplink(given.node, address, tls))
    except SystemExit:
        # gRPC's threads would hold up an ordinary end.
        os._exit(0)
    except LateenError as error:
        parser.exit(2, f"error: {error}\n")


def run(passive: Passive | None, prober: Prober, checker: Checker, uplink: Uplink) -> None:
    due = time.monotonic()
    for tick in count(1):
        while not uplink.plans.empty():
            prober.aim_at((plan := uplink.plans.get()).targets)
            checker.aim_at(plan)
        prober.tick()
        checker.tick()
        if passive and tick % (TICKS_A_SECOND // 2) == 0:
            passive.follow_interfaces()
        if tick % (TICKS_A_SECOND // (1 + prober.is_suspicious)) == 0:
            prober.drain_into(report := pb.Report())
            checker.tell(report)
            if passive and tick % (2 * TICKS_A_SECOND) == 0:
                passive.drain_into(report)
            uplink.send(report)
        # A late tick is not caught up on: its probes need time to be answered.
        now = time.monotonic()
        due = max(due + 1 / TICKS_A_SECOND, now + 0.5 / TICKS_A_SECOND)
        time.sleep(due - now)


def _resolver(file: Path) -> Resolver | None:
    try:
        resolver, problem = Resolver.read(file), "it names no cluster's DNS"
    except OSError as error:
        resolver, problem = None, str(error.strerror)
    if resolver is None:
        log.warning("DNS is not checked: %s: %s", file, problem)
    return resolver


def _passive(file: Path | None, namespaces: Path | None) -> Passive | None:
    bundle = _bundle(file)
    try:
        check_privileges()
        return Passive(bundle, namespaces)
    except LateenError as error:
        log.warning("Probing only, with no counts of traffic: %s", error)
        return None


def _bundle(file: Path | None) -> Bundle:
    """Without a file, another process compiles it, so that this one stays small."""
    if file is None:
        return Bundle.decode(subprocess.check_output([sys.executable, "-Pm", _BUILDER]), _BUILDER)
    try:
        return Bundle.decode(file.read_bytes(), str(file))
    except OSError as error:
        raise LateenError(f"{file}: {error.strerror}") from None


if __name__ == "__main__":
    main()
