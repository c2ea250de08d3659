"""`bench changes`: how long a deployment takes to answer an update of a live setting."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack
from ipaddress import IPv4Address
from statistics import median
from typing import Any

from controlplane.api import control_pb2 as pb
from controlplane.client import Client
from controlplane.client.sources import settings_json
from testbed.bench.rows import Row
from testbed.bench.rules import RandomRules
from testbed.lab.daemon import Daemon

log = logging.getLogger("lateen")

LIMIT_MILLISECONDS = 100


def run(quick: bool) -> Iterator[Row]:
    rules, services, rounds = (100, 10, 2) if quick else (10_000, 1000, 15)
    with ExitStack() as cleanup:
        client = Daemon(cleanup).client
        listed = RandomRules(rules + rounds, "allow").rules
        versions = [{"rules": listed[rounds - n :]} for n in range(rounds + 1)]
        yield from _measure(client, "firewall", f"a first rule before {rules:,}", versions)
        for nf in () if quick else ("lb", "natlb"):
            versions = [{"services": _services(services, n)} for n in range(rounds + 1)]
            yield from _measure(client, nf, f"a backend among {services:,} services", versions)


def _services(count: int, extra: int) -> list[dict[str, Any]]:
    """Each has 8 backends, none beside another's, and the first `extra` a ninth."""
    return [
        {
            "vip": str(IPv4Address("198.18.0.0") + 2 * number),
            "port": 80,
            "backends": [
                str(IPv4Address("10.0.0.0") + 32 * number + 2 * place)
                for place in range(8 + (number < extra))
            ],
        }
        for number in range(count)
    ]


def _measure(client: Client, nf: str, what: str, versions: list[Any]) -> Iterator[Row]:
    log.info("Measuring %s.", nf)
    pid = client.deploy(nf, nf, settings=versions[0]).deployment.pid
    applied, answered, pauses = [], [], []
    for settings in versions[1:]:
        request = pb.UpdateRequest(name=nf, settings_json=settings_json(settings))
        sent = time.time()
        change = client._change(request)
        answered.append(1e3 * (time.time() - sent))
        *_, event = client.events(past=True, wait=False)
        if change.deployment.pid != pid or event.kind != "updated":
            raise AssertionError(f"{nf} was not changed in place")
        applied.append(1e3 * (event.time.timestamp() - sent))
        pauses.append(1e3 * change.pause_seconds)
    client.remove(nf)
    note = f"slowest {max(applied):.0f}; answered in {median(answered):.0f}; "
    note += f"packets wait {median(pauses):.2f}"
    yield Row(
        f"{nf}: {what}", median(applied), LIMIT_MILLISECONDS, "the limit", "ms", True, note=note
    )
