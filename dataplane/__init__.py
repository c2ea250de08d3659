"""All that runs packets. It also has the language's names, which users take from `lateen`.

They load on first use, so that the network monitor's agent can use `dataplane.bpf` and stay small.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from dataplane.errors import LateenError as LateenError

if TYPE_CHECKING:
    from dataplane.language.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        public = import_module("dataplane.language.public")
        if name != "__all__" and name not in getattr(public, "__all__", ()):
            raise AttributeError(f"module 'dataplane' has no attribute {name!r}")
        return getattr(public, name)

    def __dir__() -> list[str]:
        return __getattr__("__all__")
