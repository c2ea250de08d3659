"""The network monitor, running in a cluster of namespaces."""

import base64
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from controlplane.api.addresses import Tls
from controlplane.kubernetes import certificates
from controlplane.kubernetes.api import Object
from controlplane.kubernetes.inventory import RESPONDER
from controlplane.netmon import COLLECTOR_PORT, WEB_PORT
from controlplane.netmon.reading import State, state_at
from dataplane import LateenError
from testbed.cluster.apiserver import ApiServer, path_of
from testbed.cluster.network import CONTROL, OVERLAY, Network, Node
from testbed.cluster.services import Services
from testbed.lab.daemon import Daemon
from testbed.lab.namespaces import Host, Lab

LATEEN = (sys.executable, "-P", "-m", "controlplane.cli.main")
WEB = f"http://127.0.0.1:{WEB_PORT}"
_TIMEOUT = 120

Process = subprocess.Popen[bytes]


class Cluster:
    """`pods` has their number on each node. Without an API server, a file lists them."""

    def __init__(
        self, lab: Lab, pods: Sequence[int], *, with_api_server: bool, kind: str = OVERLAY
    ) -> None:
        self.lab, self.cleanup = lab, lab.cleanup
        self.folder = Path(lab.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lateen-")))
        self.network, self._program = Network(lab, kind), self.folder / "agent.json"
        self.api = (
            ApiServer(self.network.control, CONTROL, self.folder) if with_api_server else None
        )
        with self._program.open("wb") as program:
            command = [sys.executable, "-P", "-m", "controlplane.netmon.building"]
            builder = self.network.control.start(command, stdout=program)
        for count in pods:
            self.network.add_node(count)
        self.services = Services(self.network, self.folder)
        self._options = self._in_kubernetes(self.api) if self.api else self._from_files()
        self.start_collector()
        if builder.wait():
            raise LateenError("the agent's program could not be built")
        self.agents: dict[str, Process] = {}
        for node in self.network.nodes:
            self.services.proxy(node)
            self.start_agent(node)
        self.wait_for(lambda _: True)
        if self.api:
            self._mount_agents_secret(self.api)

    def start_collector(self) -> None:
        command = [*LATEEN, "collector", f"--listen={CONTROL}:{COLLECTOR_PORT}", *self._options]
        self.collector = self.start("collector", self.network.control, command)

    def start_agent(self, node: Node) -> None:
        command = [sys.executable, "-P", "-m", "controlplane.netmon.agent", f"--node={node.name}"]
        command += [f"--collector={CONTROL}:{COLLECTOR_PORT}", f"--program={self._program}"]
        command += [f"--namespaces={self.network.namespaces}"]
        command += [f"--resolv-conf={self.services.resolv_conf}"]
        self.agents[node.name] = self.start(
            node.name, node.host, command + tls_flags(self.agents_tls)
        )

    def start_daemon(self, node: Node) -> Daemon:
        """With the controller that gives it the cluster's NetworkFunctions."""
        assert self.api is not None
        daemon, account = Daemon(self.cleanup, node.host), self.api.kubeconfig_of("lateen-node")
        options = f"--node={node.name}", f"--address={daemon.address}", f"--kubeconfig={account}"
        self.start(f"{node.name}-nfs", node.host, [*LATEEN, "controller", *options])
        return daemon

    def start(self, name: str, host: Host, command: Sequence[object]) -> Process:
        with (self.folder / f"{name}.log").open("ab") as log:
            return host.start(["env", "NO_PROXY=*", *command], stdout=log, stderr=log)

    @property
    def agents_tls(self) -> Tls:
        return Tls(*(self.folder / "agents" / file for file in certificates.FILES))

    def state(self) -> State:
        with self.network.control.entered():
            return state_at(WEB)

    def wait_for(
        self, condition: Callable[[State], object], seconds: float = _TIMEOUT
    ) -> State | None:
        """The first state that meets it, if one does in time."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with suppress(LateenError):
                if condition(state := self.state()):
                    return state
            for name, process in ({"collector": self.collector} | self.agents).items():
                if (process.poll() or 0) > 0:
                    raise LateenError(f"{name} has failed: {self.log_of(name)[-1000:]}")
            time.sleep(0.2)
        return None

    def wait_until_learnt(self) -> None:
        """Until every path has a baseline, and nothing is at fault."""
        nodes = len(self.network.nodes)
        pods = sum(len(node.pods + node.system_pods) for node in self.network.nodes)
        paths = pods + nodes * (nodes - 1) // 2

        def is_learnt(state: State) -> bool:
            learnt = sum(path["has_baseline"] and not path["faults"] for path in state["paths"])
            is_calm = all(finding["end"] for finding in state["findings"])
            return is_calm and learnt >= paths and state["agents"]["reporting"] == nodes

        if not self.wait_for(is_learnt):
            raise LateenError(f"the monitor has not settled: {self.log_of('collector')[-1000:]}")

    def log_of(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text()

    def _items(self) -> list[Object]:
        return [*self.network.items(), *self.services.items.values()]

    def _in_kubernetes(self, api: ApiServer) -> list[str]:
        api.wait()
        api.install()
        for item in self._items():
            if item["metadata"]["name"] == RESPONDER:
                self.services.items[RESPONDER] = api.call("GET", path_of(item))
            else:
                api.register(item)
        return [f"--kubeconfig={api.kubeconfig_of('lateen-collector')}"]

    def _from_files(self) -> list[str]:
        own, agents = certificates.issue([CONTROL])
        certificates.store(agents, self.folder / "agents")
        (path := self.folder / "objects.json").write_text(json.dumps({"items": self._items()}))
        return [f"--objects={path}", *tls_flags(certificates.store(own, self.folder / "collector"))]

    def _mount_agents_secret(self, api: ApiServer) -> None:
        """As a kubelet would, once the collector has filled it."""
        data = api.call("GET", f"/api/v1/namespaces/lateen/secrets/{certificates.AGENT_SECRET}")[
            "data"
        ]
        identity = {file: base64.b64decode(content) for file, content in data.items()}
        certificates.store(identity, self.folder / "agents")


def tls_flags(tls: Tls) -> list[str]:
    return [f"--tls-cert={tls.cert}", f"--tls-key={tls.key}", f"--tls-ca={tls.ca}"]
