"""`lateen build --cpu`."""

import pytest

from dataplane.native import cache, cpus
from testbed.lab import scenarios
from testbed.lab.daemon import Daemon
from tests.support.daemons import NAT, PUBLIC, new_lab
from tests.support.live import connected, transferring
from tests.support.outside import lateen_error, lateen_json, need_bpf
from tests.support.thorough import thorough

_EM_BPF = 247


def machines_in(folder):
    """Of each object file."""
    contents = {path.name: cache.read(path.name, folder) for path in folder.glob("*.lateen")}
    return {name: code[18] for name, code in contents.items() if code[:4] == b"\x7fELF"}


@pytest.mark.parametrize("target", ["soft", *thorough("xdp")])
def test_the_other_machine_compiles_nothing_long(tmp_path, target):
    need_bpf()
    ports = "--port", "client1=client1", "--port", "server1=server1"
    options = "--target", target, *ports, "--cpu", cpus.own_families()[-1], "-o", tmp_path
    built = lateen_json("build", "nat", "--set", f"public={PUBLIC}", *options)["files"]
    with new_lab() as lab:
        network = (scenario := scenarios.nat(lab)).network
        daemon = Daemon(
            lab.cleanup, network.middle, environment={"LATEEN_CACHE_DIR": str(tmp_path)}
        )
        daemon.client.deploy("nat", "edge", NAT, target=target, ports=network.ports)
        with transferring(*connected(lab, *network.ends.values(), scenario.service)):
            pass
    for name, machine in machines_in(tmp_path).items():
        # The dispatchers are a few instructions each.
        assert name in built or (machine, (tmp_path / name).stat().st_size < 2000) == (
            _EM_BPF,
            True,
        )


def test_it_compiles_for_a_dpu(tmp_path):
    lateen_json("build", "passthrough", "--cpu", "BlueField-3", "-o", tmp_path)
    assert set(machines_in(tmp_path).values()) == {183}  # EM_AARCH64
    assert "arm64" in lateen_error("build", "passthrough", "--cpu", "arm", "-o", tmp_path)
