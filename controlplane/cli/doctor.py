"""What this machine has of all that Lateen can use, and how to get the rest."""

import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from controlplane.client import Client
from dataplane.native import cache
from dataplane.targets.choice import PREVIEW, find
from dataplane.targets.target import Requirement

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


def examine(connect: Callable[[], Client], target: str | None = None) -> list[Requirement]:
    """With a target, without what only other targets, the labs or the benchmarks need."""
    general = _general(connect)
    if target is not None:
        general = [check for check in general if check.needed_for not in _PACKAGES]
    return [*general, *find(target or PREVIEW).requirements()]


def _general(connect: Callable[[], Client]) -> list[Requirement]:
    checks = [
        Requirement.tried("a daemon", lambda: _reach(connect), "deployments"),
        Requirement(
            "a cache that can be written",
            _is_writable(cache.directory()),
            "starting without compiling",
            f"Make {cache.directory()} writable, or set LATEEN_CACHE_DIR.",
        ),
        Requirement(
            "transparent huge pages",
            "[never]" not in _read("/sys/kernel/mm/transparent_hugepage/enabled", "[never]"),
            "full speed with large tables",
            "echo madvise | sudo tee /sys/kernel/mm/transparent_hugepage/enabled",
        ),
        Requirement(
            "packet sockets",
            _has_packet_sockets(),
            "ports",
            "Run the daemon as root, or from its systemd unit, for CAP_NET_RAW and CAP_NET_ADMIN.",
        ),
        Requirement(
            "network namespaces with veth",
            _has_namespaces(),
            "the labs",
            "Run as root, or allow user namespaces, and load the module: sudo modprobe veth",
        ),
    ]
    for purpose, programs in _PACKAGES.items():
        checks += (
            Requirement(
                program, bool(shutil.which(program)), purpose, f"sudo apt-get install {package}"
            )
            for program, package in programs.items()
        )
    has_dpdk = _succeeds(["pkg-config", "--exists", "libdpdk"])
    checks.append(
        Requirement("DPDK", has_dpdk, "the benchmarks", "sudo apt-get install libdpdk-dev")
    )
    return checks


def _reach(connect: Callable[[], Client]) -> None:
    with connect() as client:
        client.deployments()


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
