"""What this machine has of all that Lateen can use, and how to get the rest."""

import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from controlplane.client import Client
from dataplane import LateenError
from dataplane.bpf.maps import Block
from dataplane.bpf.syscall import check_privileges
from dataplane.native import cache
from dataplane.targets.doca.toolchain import sdk_flags

_FOR_BPF = "the xdp target and hooks"
_PACKAGES = {
    "the labs": {
        "curl": "curl",
        "iperf3": "iperf3",
        "ping": "iputils-ping",
        "ethtool": "ethtool",
        "setpriv": "util-linux",
        "nft": "nftables",
        "vde_plug": "vdeplug",
        "wirefilter": "vde2",
    },
    "the benchmarks": {
        "tcprewrite": "tcpreplay",
        "gcc": "gcc",
        "clang": "clang",
        "pkg-config": "pkg-config",
    },
}


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    needed_for: str
    #: How to get it.
    remedy: str


def examine(connect: Callable[[], Client], target: str | None = None) -> list[Check]:
    """With a target, without what only other targets, the labs or the benchmarks need."""
    checks = _general(connect)
    if target is None:
        return checks
    others = ("the labs", "the benchmarks", *(() if target == "xdp" else (_FOR_BPF,)))
    checks = [check for check in checks if check.needed_for not in others]
    return checks + (_for_doca() if target == "doca" else [])


def _for_doca() -> list[Check]:
    sdk_problem, purpose = _problem_of(sdk_flags), "deploying on doca"
    drivers = (path.resolve().name for path in Path("/sys/class/net").glob("*/device/driver"))
    return [
        Check("a C compiler", bool(shutil.which("cc")), "doca", "sudo apt-get install gcc"),
        Check("the DOCA SDK", not sdk_problem, purpose, sdk_problem),
        Check(
            "a DOCA device",
            any(name.startswith("mlx5_core") for name in drivers),
            purpose,
            "No interface has the mlx5_core driver. Run Lateen on the BlueField's Arm cores.",
        ),
    ]


def _general(connect: Callable[[], Client]) -> list[Check]:
    daemon_problem, bpf_problem = _problem_of(lambda: _reach(connect)), _problem_of(_use_bpf)
    checks = [
        Check("a daemon", not daemon_problem, "deployments", daemon_problem),
        Check(
            "a cache that can be written",
            _is_writable(cache.directory()),
            "starting without compiling",
            f"Make {cache.directory()} writable, or set LATEEN_CACHE_DIR.",
        ),
        Check(
            "transparent huge pages",
            "[never]" not in _read("/sys/kernel/mm/transparent_hugepage/enabled", "[never]"),
            "full speed with large tables",
            "echo madvise | sudo tee /sys/kernel/mm/transparent_hugepage/enabled",
        ),
        Check(
            "packet sockets",
            _has_packet_sockets(),
            "ports",
            "Run the daemon as root, or from its systemd unit, for CAP_NET_RAW and CAP_NET_ADMIN.",
        ),
        Check("BPF", not bpf_problem, _FOR_BPF, bpf_problem),
        Check(
            "network namespaces with veth",
            _has_namespaces(),
            "the labs",
            "Run as root, or allow user namespaces, and load the module: sudo modprobe veth",
        ),
    ]
    for purpose, programs in _PACKAGES.items():
        checks += (
            Check(program, bool(shutil.which(program)), purpose, f"sudo apt-get install {package}")
            for program, package in programs.items()
        )
    has_dpdk = _succeeds(["pkg-config", "--exists", "libdpdk"])
    checks.append(Check("DPDK", has_dpdk, "the benchmarks", "sudo apt-get install libdpdk-dev"))
    return checks


def _problem_of(attempt: Callable[[], object]) -> str:
    try:
        attempt()
    except LateenError as error:
        return f"{str(error)[0].upper()}{str(error)[1:]}"
    return ""


def _reach(connect: Callable[[], Client]) -> None:
    with connect() as client:
        client.deployments()


def _use_bpf() -> None:
    check_privileges()
    Block.create("probe", 8)


def _is_writable(folder: Path) -> bool:
    nearest = next(
        path for path in (folder, *folder.absolute().parents) if os.access(path, os.F_OK)
    )
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def _read(path: str, otherwise: str) -> str:
    return Path(path).read_text() if Path(path).exists() else otherwise


def _has_packet_sockets() -> bool:
    try:
        socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0).close()
    except OSError:
        return False
    return True


def _has_namespaces() -> bool:
    probe = "from pyroute2 import IPRoute as R; R().link('add', ifname='a', kind='veth', peer='b')"
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    return _succeeds(["unshare", "--net", *as_root, sys.executable, "-P", "-c", probe])


def _succeeds(command: list[str]) -> bool:
    try:
        return subprocess.run(command, capture_output=True, timeout=30).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False
