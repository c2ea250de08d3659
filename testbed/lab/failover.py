"""Two gateways under keepalived, of which the active one is killed."""

import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from controlplane.client import ControlError
from dataplane import LateenError
from testbed.lab.certificates import Authority, as_options
from testbed.lab.connections import Connections
from testbed.lab.daemon import Daemon
from testbed.lab.namespaces import Host, Lab
from testbed.lab.scenarios import PUBLIC, VIP

log = logging.getLogger("lateen")

#: The shipped configuration has the deployment's name, and the first address of each subnet.
NAME, _SUBNETS = "edge", {"inside": "10.0.0", "outside": "198.51.100"}
SERVER, _PORT = "198.51.100.2", 80
#: No client's own port is among them, so a flow that was not copied would get another.
_PORTS = "20000-29999"
_SERVICE = {"vip": VIP, "port": _PORT, "backends": [SERVER]}
#: The settings, and the address that the client connects to.
NFS: dict[str, tuple[dict[str, Any], str]] = {
    "nat": ({"public": PUBLIC, "ports": _PORTS}, SERVER),
    "natlb": ({"source": PUBLIC, "ports": _PORTS, "services": [_SERVICE]}, VIP),
}
_EXAMPLES = Path(__file__).parents[1] / "examples"
#: In seconds: the age from which a connection must survive, and how long TCP is given to recover.
YOUNGEST, _RECOVERY = 0.1, 15


class Gateway:
    def __init__(self, lab: Lab, switch: Host, number: int, authority: Authority) -> None:
        self.host = host = lab.host(f"gateway{number}")
        self._lab, self.peer = lab, f"10.255.0.{3 - number}:9640"
        for side, subnet in (_SUBNETS | {"sync": "10.255.0"}).items():
            own = number if side == "sync" else 10 + number
            _plug(lab, switch, side, host, side, f"{subnet}.{own}/24")
        tls = authority.sign(host.name, f"10.255.0.{number}")
        listening = "--listen", f"10.255.0.{number}:9640", "--metrics", "127.0.0.1:9641"
        roles = "--role", f"gateway{3 - number}=standby"
        self.daemon = Daemon(lab.cleanup, host, (*listening, *roles, *as_options(tls)))
        self.client = self.daemon.client

    def start_keepalived(self) -> None:
        folder, lateen = self.daemon.folder, f'lateen="{Path(sys.executable).with_name("lateen")}"'
        changes = {
            "/etc/keepalived/": f"{folder}/",
            "/run/": f"{folder}/",
            "PEER:9640": self.peer,
            "lateen=/opt/lateen/bin/lateen": lateen,
            # It refuses scripts under /tmp.
            "enable_script_security": "",
        }
        for name in ("keepalived.conf", "keepalived-lateen.sh"):
            text = (_EXAMPLES / name).read_text()
            for old, new in changes.items():
                text = text.replace(old, new)
            (folder / name).write_text(text)
        (folder / "keepalived-lateen.sh").chmod(0o700)
        for stale in folder.glob("*.pid"):
            stale.unlink()
        files = "-f", folder / "keepalived.conf", "-p", folder / "a.pid", "-r", folder / "b.pid"
        with (folder / "keepalived.log").open("ab") as output:
            self._keepalived = self.host.start(
                ["keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp", *files],
                env=os.environ | {"LATEEN_ADDRESS": self.daemon.address},
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        self._lab.cleanup.callback(self._kill_keepalived)

    def has(self, phase: str) -> bool:
        """A standby must be ready, and an active one must have the addresses."""
        with suppress(ControlError, OSError):
            deployment = self.client.deployment(NAME)
            if deployment.standby:
                return phase == "standby" and deployment.standby.is_ready
            with self.host.entered(), socket.socket() as sock:
                sock.bind((f"{_SUBNETS['outside']}.1", 0))
            return deployment.phase == phase
        return False

    def time_of(self, kind: str) -> float:
        events = self.client.events(NAME, past=True, wait=False)
        return max(event.time.timestamp() for event in events if event.kind == kind)

    def kill(self) -> None:
        """As a power cut would: without a word to anyone."""
        os.kill(self.client.deployment(NAME).pid, signal.SIGSTOP)
        self.daemon.process.kill()
        self.killed_at = time.time()
        self._kill_keepalived()
        self._set_links("down")

    def come_back(self) -> None:
        self._set_links("up")
        self.daemon.start()
        self.start_keepalived()

    def _kill_keepalived(self) -> None:
        """Its scripts have process groups of their own, and end when its FIFO closes."""
        if self._keepalived.poll() is None:
            os.killpg(self._keepalived.pid, signal.SIGKILL)
            self._keepalived.wait()

    def _set_links(self, state: str) -> None:
        for side in (*_SUBNETS, "sync"):
            self.host.set_link(side, state=state)


def play(lab: Lab, nf: str, seconds: float) -> dict[str, Any]:
    """Connections open for `seconds` before the kill."""
    settings, address = NFS[nf]
    switch, client, server = map(lab.host, ("switch", "client", "server"))
    with switch.netlink() as netlink:
        for side in (*_SUBNETS, "sync"):
            netlink.link("add", ifname=side, kind="bridge", state="up")
    for host, (side, subnet) in zip((client, server), _SUBNETS.items(), strict=True):
        _plug(lab, switch, side, host, "eth0", f"{subnet}.2/24")
        host.add_route("0.0.0.0/0", "eth0", via=f"{subnet}.1")
    authority = Authority(Path(lab.cleanup.enter_context(tempfile.TemporaryDirectory())))
    first, second = (Gateway(lab, switch, number, authority) for number in (1, 2))
    log.info("Deploying %s on one gateway, and following it on the other.", nf)
    first.client.deploy(nf, NAME, settings, ports={side: side for side in _SUBNETS}, routed=True)
    first.start_keepalived()
    _wait_for(lambda: first.has("running"), "keepalived did not make the first gateway active")
    second.client.standby(NAME, second.peer)
    second.start_keepalived()
    _wait_for(lambda: second.has("standby"), "the second gateway did not become a standby")
    connections = Connections(lab.cleanup, client, server, address, _PORT)
    _wait_for(lambda: any(each.answers for each in connections.all), "no connection was answered")
    time.sleep(seconds)
    log.info("Killing the active gateway.")
    first.kill()
    _wait_for(lambda: second.has("running"), "the standby was not promoted")
    killed, promoted = first.killed_at, second.time_of("promoted")
    old = [c for c in connections.all if c.answers and c.answers[0] < killed - YOUNGEST]
    with suppress(LateenError):
        _wait_for(lambda: all(c.is_broken or c.answers[-1] > promoted for c in old), "", _RECOVERY)
    connections.stop()
    resumed = [min(t for t in c.answers if t > promoted) for c in old if c.answers[-1] > promoted]
    later = (t for c in connections.all for t in c.answers if t > promoted)
    log.info("Bringing it back.")
    first.come_back()
    _wait_for(lambda: first.has("standby"), "the first gateway did not come back as the standby")
    return {
        "nf": nf,
        "connections": len(old),
        "survived": len(resumed),
        "seconds_to_promotion": round(promoted - killed, 3),
        "seconds_to_first_answer": round(min(later, default=promoted + _RECOVERY) - promoted, 3),
        "seconds_to_last_recovery": round(max(resumed, default=promoted) - promoted, 3),
    }


def _plug(lab: Lab, switch: Host, bridge: str, host: Host, interface: str, address: str) -> None:
    port = f"{host.name[0]}{host.name[-1]}-{bridge}"
    lab.connect(switch, port, host, interface)
    switch.set_link(port, master=switch.link(bridge)["index"])
    host.add_address(interface, address)


def _wait_for(condition: Callable[[], bool], problem: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise LateenError(problem)
        time.sleep(0.1)
