"""An interface's one XDP attachment, which its hooks and its NF share."""

import errno
import shutil
import socket
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from dataplane.bpf import tail_calls, tc_attachment, toolchain
from dataplane.bpf.assembly import Assembly
from dataplane.bpf.pins import Pins
from dataplane.bpf.programs import Action, Link, Point, Program
from dataplane.errors import UnsupportedError
from dataplane.ports.kernel import ethtool

#: XDP_FLAGS_DRV_MODE and XDP_FLAGS_SKB_MODE.
MODES = {"native": 4, "generic": 2}
_STRIPPING = {"rx-vlan-hw-parse", "rx-vlan-stag-hw-parse"}
#: A folder of the features to turn on again.
_TURNED_OFF = "turned-off"


class Attachment:
    def __init__(self, pins: Pins, interface: str) -> None:
        self._folder, self._interface = pins.of_interface(interface), interface
        self.tail_calls = tail_calls.xdp_slots(self._folder)

    @property
    def mode(self) -> str | None:
        """None unless it is attached to the interface that has the name now."""
        with suppress(OSError):
            index = socket.if_nametoindex(self._interface)
            for mode in MODES:
                link = Link.pinned_at(self._path(mode))
                if link and link.interface_index == index:
                    return mode
        return None

    @property
    def has_hooks(self) -> bool:
        return any(place in self.tail_calls for place in tail_calls.HOOKS)

    def attach(self, mode: str) -> None:
        if self.mode == mode:
            return
        self._detach()
        program = Program.load(
            "dispatcher",
            toolchain.build("dispatcher", _dispatcher),
            {"tail_calls": self.tail_calls},
        )
        try:
            index = socket.if_nametoindex(self._interface)
            Link.create(program, index, Point.XDP, MODES[mode]).pin(self._path(mode))
        except OSError as error:
            raise UnsupportedError(self._problem(mode, error)) from None

    def keep_vlan_tags(self) -> None:
        """XDP would not see a tag that the NIC has stripped, and would forward the frame bare."""
        for feature in ethtool.set_features(self._interface, _STRIPPING, to=False):
            (self._folder / _TURNED_OFF / feature).mkdir(parents=True, exist_ok=True)
        if ethtool.features_on(self._interface) & _STRIPPING:
            raise UnsupportedError(f"{self._interface} always strips VLAN tags before XDP")

    def vacate(self, places: Collection[int]) -> None:
        """With the last program, the attachment goes too."""
        for place in places:
            del self.tail_calls[place]
        if tail_calls.LAST not in self.tail_calls:
            for note in self._folder.glob(f"{_TURNED_OFF}/*"):
                ethtool.set_features(self._interface, [note.name], to=True)
                note.rmdir()
        if not any(place in self.tail_calls for place in tail_calls.ALL):
            self._detach()
            shutil.rmtree(self._folder, ignore_errors=True)

    def _detach(self) -> None:
        for path in self._folder.glob("link-*"):
            if link := Link.pinned_at(path):
                link.detach()
            path.unlink()

    def _path(self, mode: str) -> Path:
        # An index means nothing outside its network namespace.
        return self._folder / f"link-{mode}-{Path('/proc/thread-self/ns/net').stat().st_ino}"

    def _problem(self, mode: str, error: OSError) -> str:
        name = self._interface
        if error.errno in (errno.EBUSY, errno.EEXIST):
            return f"{name} has another XDP program. `bpftool net` shows it."
        if mode == "native" and error.errno in (errno.EOPNOTSUPP, errno.ERANGE, errno.EINVAL):
            return f"{name}'s driver refuses XDP, perhaps for its MTU or LRO. Use --xdp-mode tc."
        return f"cannot attach XDP to {name}: {error.strerror or error}"


def _dispatcher() -> str:
    """An interface can have one XDP program. This is it, and leads to the others."""
    asm = Assembly()
    asm.go_on_to("tail_calls", tail_calls.ALL)
    asm.finish(int(Action.PASS))
    return asm.text()


def withdraw(pins: Pins, deployment: str, but: Collection[str] = ()) -> None:
    """Take a deployment's program off its interfaces."""
    for interface in set(pins.ports_of(deployment)) - set(but):
        Attachment(pins, interface).vacate([tail_calls.LAST])
        tc_attachment.detach(note := pins.port_note(deployment, interface))
        note.rmdir()
