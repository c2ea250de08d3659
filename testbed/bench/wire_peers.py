"""What `bench wire` measures: each is a process that forwards between two vhost-user sockets."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from testbed.bench.forwarding import USUAL_LOAD
from testbed.bench.rows import UnavailableError
from testbed.bench.workloads import NatWorkload, Workload
from testbed.lab import programs
from testbed.lab.daemon import Daemon
from testbed.lab.generator import ROLES, vhost_ports
from testbed.lab.namespaces import Host, Lab

_VSWITCHD = Path("/usr/lib/openvswitch-switch-dpdk/ovs-vswitchd-dpdk")
_EAL = "--no-huge --no-pci --no-shconf --no-telemetry --log-level error"
#: For testpmd's mbufs to lie as the others' do.
_SIDE_BY_SIDE = "--mp-alloc=anon", "--no-iova-contig", "--no-mlockall"


class Devices:
    """They share one core, in a namespace with no way out. Each method returns a process's id."""

    def __init__(self, lab: Lab, folder: Path, core: int, workload: Workload) -> None:
        self._lab, self._folder, self._core, self._workload = lab, folder, core, workload
        self.capacity, self._host = round(workload.count / USUAL_LOAD), lab.host("the middle")
        self._environment = os.environ | dict.fromkeys(
            ("RUNTIME_DIRECTORY", "OVS_RUNDIR", "OVS_LOGDIR", "OVS_DBDIR"), str(folder)
        )

    def lateen(self, name: str, host: Host | None = None, **more: object) -> int:
        """Two can claim the core only in different hosts."""
        environment = {"LATEEN_DPDK_CORES": str(self._core)}
        self.client = Daemon(self._lab.cleanup, host or self._host, environment=environment).client
        ports = {role: f"dpdk:{device}" for role, device in vhost_ports(self._folder, name).items()}
        settings = self._workload.settings(self.capacity) | more
        return self.client.deploy(self._workload.name, name, settings, ports=ports).deployment.pid

    def dpdk_c(self, name: str) -> int:
        setup = self._workload.name, self.capacity, self._workload.constants()
        wiring = self._core, [*vhost_ports(self._folder, name).values()]
        words = sys.executable, "-P", "-m", "testbed.bench.dpdk", *map(json.dumps, (setup, wiring))
        return self._start(*words)

    def testpmd(self, name: str) -> int:
        programs.require("dpdk-testpmd")
        devices = (f"--vdev={device}" for device in vhost_ports(self._folder, name).values())
        eal = *_EAL.split(), "-m", 512, "--lcores", f"(0,1)@{self._core}", *devices
        own = "--forward-mode=io", "--burst=64", "--mbcache=512", "--total-num-mbufs=8191"
        return self._start("dpdk-testpmd", *eal, "--", *own, *_SIDE_BY_SIDE)

    def open_vswitch(self, name: str) -> int:
        if not _VSWITCHD.exists():
            raise UnavailableError(
                "this needs Open vSwitch: apt-get install openvswitch-switch-dpdk"
            )
        self._run("ovsdb-tool", "create")
        self._start("ovsdb-server", f"--remote=punix:{self._folder}/db.sock")
        settings = {
            "dpdk-init": "true",
            "dpdk-extra": f'"{_EAL} -m 2048 --legacy-mem"',
            "pmd-cpu-mask": f"{1 << self._core:x}",
        }
        pairs = (f"other_config:{key}={value}" for key, value in settings.items())
        self._run(
            "ovs-vsctl", "--retry", "--no-wait", "init", "--", "set", "Open_vSwitch", ".", *pairs
        )
        pid = self._start(_VSWITCHD)
        self._run(
            "ovs-vsctl", "add-br", "nat", "--", "set", "bridge", "nat", "datapath_type=netdev"
        )
        for number, port in enumerate((f"{name}-{role}" for role in ROLES), 1):
            kind = "type=dpdkvhostuser", f"ofport_request={number}"
            self._run("ovs-vsctl", "add-port", "nat", port, "--", "set", "Interface", port, *kind)
        assert isinstance(self._workload, NatWorkload)
        public = self._workload.public
        outbound = f"in_port=1,ip,actions=ct(commit,nat(src={public[0]}-{public[-1]})),2"
        for rule in (outbound, "in_port=2,ip,actions=ct(nat),1"):
            self._run("ovs-ofctl", "add-flow", "nat", rule)
        return pid

    def _start(self, *command: object) -> int:
        log = self._lab.cleanup.enter_context((self._folder / "log").open("ab"))
        streams = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
        return self._host.start(command, env=self._environment, **streams).pid

    def _run(self, *command: object) -> None:
        self._host.run(command, timeout=120, env=self._environment)


@contextmanager
def running(pid: int) -> Iterator[None]:
    """They all poll, so each is stopped until its turn."""
    os.kill(pid, signal.SIGCONT)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGSTOP)
