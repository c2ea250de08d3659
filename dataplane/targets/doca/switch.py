"""The driver, open on a card's switch or on the model of one."""

import ctypes
import os
import re
from collections.abc import Sequence

from dataplane.errors import UnsupportedError
from dataplane.native.library import call_directly
from dataplane.targets.doca import structs, toolchain

_UPLINK = re.compile(r"p\d")


def is_model_asked_for() -> bool:
    return os.environ.get("LATEEN_DOCA", "").strip().lower() == "model"


class Switch:
    """Without interfaces it is the model, and takes replayed packets."""

    def __init__(self, interfaces: Sequence[str] = (), queues: int = 1) -> None:
        on_model = is_model_asked_for() or not interfaces
        self.library = toolchain.load_driver(on_model=on_model, is_live=bool(interfaces))
        self.model = structs.Controls.in_dll(self.library, "doca_model") if on_model else None
        self.interfaces, self.shared = interfaces, structs.Switch(queues=queues)
        for own, name in zip(self.shared.names, interfaces or ("pf0hpf", "p0"), strict=True):
            own.value = name.encode()
        if self.model and interfaces:
            # Any interfaces will do as representors, but only one as the uplink.
            uplink = next(filter(_UPLINK.fullmatch, interfaces), "")
            others = [name for name in interfaces if not _UPLINK.fullmatch(name)]
            for own, name in zip(self.model.interfaces, [uplink, *others, "", ""], strict=False):
                own.value = name.encode()
        self.address = call_directly(self.function("open"), ctypes.addressof(self.shared))
        if not self.address:
            raise UnsupportedError(self.problem)

    @property
    def problem(self) -> str:
        """The last."""
        complaint = self.model.complaint.decode() if self.model else ""
        return f"{self.shared.problem.decode()}{f' ({complaint})' if complaint else ''}"

    def symbol(self, name: str) -> int:
        return ctypes.cast(self.library[name], ctypes.c_void_p).value or 0

    def function(self, verb: str) -> int:
        return self.symbol(f"lateen_driver_{verb}")

    def close(self) -> None:
        if self.address:
            call_directly(self.function("close"), self.address)
        self.address = 0
