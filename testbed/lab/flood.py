"""A download, through `nids`, from a server that is being flooded."""

import logging
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from ipaddress import IPv4Network
from typing import Any

from dataplane import LateenError
from nf.nids.training import train
from testbed.lab import programs, topologies
from testbed.lab.daemon import Daemon
from testbed.lab.namespaces import Host, Lab
from testbed.lab.replaying import counters_at_rest
from testbed.lab.transmitter import Transmitter
from testbed.traffic import Traffic
from testbed.training import QUIET_MINUTE, training_set_of

log = logging.getLogger("lateen")

SERVER, FILE_PORT = "10.1.1.2", 8080
#: Seconds for which the download runs before the flood, and after it.
_CALM = 2.5, 1
_BYTES_A_SECOND = 2 << 20
# Where generated frames are addressed.
_ROUTER_MAC = "02:00:00:00:00:02"


def play(lab: Lab, seconds: int, rate: int, target: str) -> dict[str, Any]:
    subnets = {"client": "192.0.2", "attacker": "198.51.100", "server": "10.1.1"}
    network = topologies.routed(lab, subnets, quiet=True)
    network.middle.set_link("attacker", address=_ROUTER_MAC)
    user, attacker, server = network.ends.values()
    content = random.randbytes(round(_BYTES_A_SECOND * (seconds + sum(_CALM))))
    programs.serve_http(server, 80, lab.cleanup)
    programs.serve_slowly(server, FILE_PORT, content, _BYTES_A_SECOND, lab.cleanup)

    log.info(
        "Training on a generated minute, and deploying nids. The first time, that compiles it."
    )
    daemon = Daemon(lab.cleanup, network.middle)
    model, file = daemon.folder / "model.json", daemon.folder / "download"
    model.write_bytes(train(training_set_of([QUIET_MINUTE.batches()])[0]).encoded())
    client, settings = daemon.client, {"model": str(model)}
    client.deploy("nids", "lab", settings, target=target, ports=network.ports, routed=True)

    log.info("Downloading, and sending %s forged SYNs a second for %s s.", f"{rate:,}", seconds)
    command = [*programs.CURL, "-m", seconds + 30, "-o", file, f"http://{SERVER}:{FILE_PORT}/"]
    download = user.start(command, stderr=subprocess.DEVNULL)
    time.sleep(_CALM[0])
    with ThreadPoolExecutor(1) as background:
        flood, answers = background.submit(_flood, attacker, seconds, rate), []
        while not flood.done():
            answers.append(_is_answered(user))
            time.sleep(0.1)
    received = file.read_bytes() if download.wait() == 0 else b""
    counters, mitigation = counters_at_rest(client, "lab"), client.mitigation("lab")
    return {
        "download": {"bytes": len(received), "intact": received == content},
        "requests": {"sent": len(answers), "answered": sum(answers)},
        "flood": {
            "sent": flood.result(),
            "dropped": sum(rule.dropped for rule in mitigation.rules),
        },
        "alerts": [{"attack": a.kind, "victim": a.victim} for a in mitigation.alerts],
        "rules": [
            {"kind": r.kind, "match": r.match, "dropped": r.dropped} for r in mitigation.rules
        ],
        "counters": asdict(counters),
    }


def _flood(attacker: Host, seconds: int, rate: int) -> int:
    """How many packets it sent."""
    packets, victim = seconds * rate, IPv4Network(SERVER)
    sources = IPv4Network("100.64.0.0/10")
    syns = Traffic(
        packets=packets, flows=1, rate=rate, flood="syn", flood_share=1, src=sources, dst=victim
    )
    transmitter = Transmitter(attacker)
    with transmitter.socket:
        transmitter.play(syns.batches(), seconds=seconds)
    return transmitter.sent


def _is_answered(user: Host) -> bool:
    try:
        programs.curl(user, f"http://{SERVER}/")
    except LateenError:
        return False
    return True
