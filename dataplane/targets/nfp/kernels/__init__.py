"""The emulator, in compiled code that suits every NF. `c` is the address of the `Card`."""

import functools

from dataplane.native.library import Library

_EXPORTS = {
    "arrivals": "observe drain replay",
    "tables": "watch install evict survey turn_log",
}
_SOURCE = "".join(
    f"from {__name__}.{module} import {', '.join(names.split())}\n"
    for module, names in _EXPORTS.items()
)


@functools.cache
def library() -> Library:
    return Library("the emulator", f"{_SOURCE}__all__ = {' '.join(_EXPORTS.values()).split()}")
