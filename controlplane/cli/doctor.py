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
from dataplane.ports.dpdk import addresses, eal, toolchain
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
        "dnsmasq": "dnsmasq-base",
    },
    "the benchmarks": {
        "tcprewrite": "tcpreplay",
        "clang": "clang",
        "dpdk-testpmd": "dpdk-dev",
        "ovs-vsctl": "openvswitch-switch-dpdk",
    },
}


def examine(connect: Callable[[], Client], target: str | None = None) -> list[Requirement]:
    """With a target, without what only other targets, the labs or the benchmarks need."""
    general = _general(connect)
    if target is not None:
        general = [check for check in general if check.needed_for not in _PACKAGES]
    for_dpdk = [] if target and find(target).has_nic else _dpdk()
    return [*general, *for_dpdk, *find(target or PREVIEW).requirements()]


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
    return checks


def _dpdk() -> list[Requirement]:
    cards = addresses.network_cards()
    drivers = {card: addresses.driver_of(card) or "no driver" for card in cards}
    listed = ", ".join(f"{card} has {driver}" for card, driver in drivers.items())
    free_pages = Path("/sys/kernel/mm/hugepages").glob("*/free_hugepages")
    isolated = _read("/sys/devices/system/cpu/isolated", "").strip()
    return [
        Requirement.tried("DPDK", toolchain.version, "DPDK ports"),
        Requirement(
            "a network card that DPDK can open",
            any(driver in addresses.DRIVERS for driver in drivers.values()),
            "DPDK ports on PCI",
            f"{listed or 'There is no card on PCI'}. To take one from the kernel, turn the IOMMU "
            "on, and run: sudo modprobe vfio-pci && sudo dpdk-devbind.py --bind vfio-pci ADDRESS",
        ),
        Requirement(
            "free huge pages",
            any(int(path.read_text()) for path in free_pages),
            "DPDK ports on PCI",
            "Each port needs 200 MiB, and more with workers. "
            "For 1 GiB: sudo sysctl vm.nr_hugepages=512",
        ),
        Requirement(
            "isolated cores",
            bool(isolated),
            "DPDK ports that lose nothing to other work",
            "Each worker polls, and takes a whole core. Boot with, say, isolcpus=2-3, and start "
            f"the daemon with {eal.CORES}=2-3.",
        ),
    ]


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
