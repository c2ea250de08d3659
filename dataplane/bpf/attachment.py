"""An interface's one XDP attachment, which its hooks and its NF share."""

import errno
import shutil
import socket
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from dataplane.bpf import tail_calls, toolchain
from dataplane.bpf.assembly import Assembly
from dataplane.bpf.maps import Jumps
from dataplane.bpf.pins import Pins, pinned_or_new
from dataplane.bpf.programs import Action, Link, Point, Program
from dataplane.errors import UnsupportedError

#: XDP_FLAGS_DRV_MODE and XDP_FLAGS_SKB_MODE.
MODES = {"native": 4, "generic": 2}


class Attachment:
    def __init__(self, pins: Pins, interface: str) -> None:
        self._folder, self._interface = pins.of_interface(interface), interface
        self.tail_calls = pinned_or_new(
            self._folder / tail_calls.SLOTS_PIN,
            Jumps,
            lambda: Jumps.create("tail_calls", len(tail_calls.ALL)),
        )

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

    def vacate(self, places: Collection[int]) -> None:
        """With the last program, the attachment goes too."""
        for place in places:
            del self.tail_calls[place]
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
            return f"{name}'s driver cannot run XDP, or not at this MTU. Use --xdp-mode generic."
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
        pins.port_note(deployment, interface).rmdir()
