"""A device as its user names it: a PCI address or a virtual device, and any arguments."""

import re
import socket
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from dataplane.errors import LateenError

_PCI = re.compile(r"([0-9a-f]{4}:)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])")
_DEVICES = Path("/sys/bus/pci/devices")
#: These leave the device to DPDK, or share it with the kernel.
DRIVERS = ("vfio-pci", "uio_pci_generic", "igb_uio", "mlx5_core", "mlx4_core")
#: By a driver's name: the argument with its socket, and the one that makes it the server or not.
_SOCKETS = {
    "net_vhost": ("iface", "client", False),
    "net_virtio_user": ("path", "server", True),
}


class DeviceName(NamedTuple):
    name: str
    #: Each is `key=value`.
    arguments: tuple[str, ...]

    @classmethod
    def of(cls, address: str) -> Self:
        name, *arguments = map(str.strip, address.split(","))
        if found := _PCI.fullmatch(name.lower()):
            name = (found[1] or "0000:") + found[2]
        elif not re.fullmatch(r"(net|eth)_\w+", name):
            raise LateenError(
                f"`{name[:80]}` is no DPDK device. Give a PCI address, as in dpdk:0000:03:00.0, "
                "or a virtual device, as in dpdk:net_vhost0,iface=/run/a.sock."
            )
        return cls(name, tuple(filter(None, arguments)))

    def __str__(self) -> str:
        return ",".join((self.name, *self.arguments))

    @property
    def is_virtual(self) -> bool:
        return ":" not in self.name

    def check(self) -> None:
        """It reads, and changes no binding."""
        for key in ("iface", "path") * self.name.startswith(tuple(_SOCKETS)):
            if not self._value(key, "/").startswith("/"):
                raise LateenError(f"{self.name}: `{key}` must be an absolute path")
        if self.is_virtual:
            return
        if not (_DEVICES / self.name).exists():
            raise LateenError(f"there is no PCI device {self.name}. `lspci -D` lists them.")
        if (driver := driver_of(self.name)) not in DRIVERS:
            raise LateenError(
                f"{self.name} is bound to {driver or 'no driver'}. To take it from the kernel, "
                f"run: sudo dpdk-devbind.py --bind vfio-pci {self.name}"
            )

    def remove_stale_socket(self) -> None:
        """A server that was killed leaves its socket's file, and DPDK will not replace that."""
        for driver, (key, switch, serves_if_set) in _SOCKETS.items():
            if self.name.startswith(driver) and (self._value(switch, "0") == "1") == serves_if_set:
                path = Path(self._value(key, "/"))
                # A datagram socket cannot connect, so it disturbs no one who is listening.
                with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe, suppress(OSError):
                    try:
                        probe.connect(str(path))
                    except ConnectionRefusedError:
                        if path.is_socket():
                            path.unlink()

    def _value(self, key: str, otherwise: str) -> str:
        pairs = (argument.partition("=") for argument in self.arguments)
        return next((value for name, _, value in pairs if name == key), otherwise)


def driver_of(pci_address: str) -> str:
    link = _DEVICES / pci_address / "driver"
    return link.resolve().name if link.exists() else ""


def network_cards() -> list[str]:
    """Their PCI addresses."""
    classes = sorted(_DEVICES.glob("*/class"))
    return [path.parent.name for path in classes if path.read_text().startswith("0x02")]
