"""What a BlueField must have for a deployment, and the commands that give it that."""

import re
import shutil
from pathlib import Path

from dataplane.targets.doca.port import leaving_command
from dataplane.targets.doca.toolchain import sdk_flags
from dataplane.targets.target import Requirement

_FOR = "deploying on doca"
#: In KiB: for the mbufs of eight workers, and for DOCA Flow.
_HUGE_PAGES = 2 << 20
#: As `phys_port_name` has them.
_UPLINK, _HOST_FUNCTION = re.compile(r"p\d"), re.compile(r"(c\d)?pf\d")


def requirements(system: Path = Path("/sys")) -> list[Requirement]:
    every = (path for path in sorted(system.glob("class/net/*")) if path.is_dir())
    own = [
        path for path in every if (path / "device/driver").resolve().name.startswith("mlx5_core")
    ]
    sizes = system.glob("kernel/mm/hugepages/hugepages-*kB")
    huge = sum(int(size.name[10:-2]) * int(_read(size / "nr_hugepages")) for size in sizes)
    return [
        Requirement("a C compiler", bool(shutil.which("cc")), "doca", "sudo apt-get install gcc"),
        Requirement.tried("the DOCA SDK", sdk_flags, _FOR),
        Requirement(
            "a DOCA device",
            bool(own),
            _FOR,
            "No interface has the mlx5_core driver. Run Lateen on the BlueField's Arm cores.",
        ),
        *(_of_card(own) if own else ()),
        Requirement(
            "2 GiB of huge pages", huge >= _HUGE_PAGES, _FOR, "sudo sysctl vm.nr_hugepages=1024"
        ),
    ]


def _of_card(interfaces: list[Path]) -> list[Requirement]:
    names = {path: _read(path / "phys_port_name") for path in interfaces}
    uplinks = [path for path in interfaces if _UPLINK.fullmatch(names[path])]
    functions = [path for path in interfaces if _HOST_FUNCTION.fullmatch(names[path])]
    address = ((uplinks or interfaces)[0] / "device").resolve().name
    bridged = [path for path in (*uplinks, *functions) if (path / "master").exists()]
    leaving = (leaving_command(path.name, (path / "master").resolve().name) for path in bridged)
    return [
        Requirement(
            "DPU mode, in which the host has a representor",
            bool(functions),
            _FOR,
            f"Run `sudo mlxconfig -d {address} set INTERNAL_CPU_OFFLOAD_ENGINE=0`, and turn the "
            "host off and on. If that was set already, run: "
            f"sudo devlink dev eswitch set pci/{address} mode switchdev",
        ),
        Requirement(
            "ports that are in no bridge",
            not bridged,
            _FOR,
            f"For those that you will use, run: {'; '.join(leaving)}. "
            'For good, set CREATE_OVS_BRIDGES="no" in /etc/mellanox/mlnx-ovs.conf.',
        ),
    ]


def _read(path: Path) -> str:
    """An interface that lacks an attribute fails the read."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""
