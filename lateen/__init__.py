"""Write a stateful network function once, and run it at C speed.

Each name loads on first use, so an NF's file pays only for the language.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from controlplane.client import Client as Client
    from controlplane.client import ControlError as ControlError
    from controlplane.client import Tls as Tls
    from dataplane.language.public import *  # noqa: F403
    from dataplane.native.library import Library as Library
    from dataplane.targets.target import Target as Target
    from dataplane.testing import Harness as Harness
    from lateen import client as client
    from lateen import p4 as p4
    from lateen import ports as ports
    from lateen import targets as targets
    from lateen import testing as testing
    from testbed.flows import flows as flows
    from testbed.planning import plan as plan
    from testbed.replay import replay as replay
else:
    _HOMES = {
        **dict.fromkeys(("Client", "ControlError", "Tls"), "controlplane.client"),
        "Harness": "dataplane.testing",
        "Library": "dataplane.native.library",
        "Target": "dataplane.targets.target",
        "flows": "testbed.flows",
        "plan": "testbed.planning",
        "replay": "testbed.replay",
    }
    _MODULES = ("client", "gnn", "native", "p4", "ports", "rpc", "targets", "testing")

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return import_module(f"lateen.{name}")
        language = import_module("dataplane.language.public")
        if name == "__all__":
            # What `from lateen import *` gives.
            return language.__all__
        if name not in _HOMES and name not in language.__all__:
            raise AttributeError(f"module 'lateen' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]) if name in _HOMES else language, name)

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), *_HOMES, *_MODULES]
