"""Real programs through a deployed NF."""

import logging
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from testbed.lab import programs, topologies
from testbed.lab.daemon import Daemon
from testbed.lab.namespaces import Lab
from testbed.lab.programs import IPERF_PORT
from testbed.lab.topologies import Network

log = logging.getLogger("lateen")

VIP, PUBLIC = "203.0.113.80", "203.0.113.1"
_REQUESTS = 10


@dataclass
class Scenario:
    nf: str
    settings: dict[str, Any]
    network: Network
    routed: bool
    #: The address that clients connect to, and the one that they ping.
    service: str
    pinged: str


def natlb(lab: Lab) -> Scenario:
    subnets = {
        "client1": "192.0.2",
        "client2": "198.51.100",
        "server1": "10.1.1",
        "server2": "10.1.2",
    }
    services = [
        {"vip": VIP, "port": 80, "backends": ["10.1.1.2", "10.1.2.2"], "health_check": True},
        # iperf3's connections must all reach one server.
        {"vip": VIP, "port": IPERF_PORT, "backends": ["10.1.1.2"]},
    ]
    settings = {"source": "10.1.255.1", "services": services}
    return Scenario("natlb", settings, topologies.routed(lab, subnets), True, VIP, "10.1.1.2")


def nat(lab: Lab) -> Scenario:
    server = "198.51.100.2"
    network = topologies.wire(lab, {"client1": "10.0.0.2", "server1": server})
    return Scenario("nat", {"public": PUBLIC}, network, False, server, server)


def play(lab: Lab, scenario: Scenario, seconds: int, target: str = "soft") -> dict[str, Any]:
    hosts = scenario.network.ends
    clients = [host for name, host in hosts.items() if name.startswith("client")]
    servers = [host for host in hosts.values() if host not in clients]
    for server in servers:
        programs.serve_http(server, 80, lab.cleanup)
    client = Daemon(lab.cleanup, scenario.network.middle).client
    log.info(
        "Deploying %s between %s. The first time, that compiles it.", scenario.nf, ", ".join(hosts)
    )
    client.deploy(
        scenario.nf,
        "lab",
        scenario.settings,
        target=target,
        ports=scenario.network.ports,
        routed=scenario.routed,
    )
    log.info("Running curl, iperf3 and ping.")
    answers = Counter(
        (host.name, *programs.curl(host, f"http://{scenario.service}/"))
        for host in clients
        for _ in range(_REQUESTS)
    )
    return {
        "nf": scenario.nf,
        "routed": scenario.routed,
        "curl": [
            {"client": name, "server": server, "seen_as": seen, "requests": count}
            for (name, server, seen), count in sorted(answers.items())
        ],
        "iperf3": programs.iperf3(clients[0], servers[0], scenario.service, seconds),
        "ping": programs.ping(clients[0], scenario.pinged),
        "counters": asdict(client.counters("lab")),
    }
