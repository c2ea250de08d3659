"""An interface's driver, link and offloads, as `ethtool` has them."""

import ctypes
import fcntl
import socket
import struct
from collections.abc import Collection
from contextlib import suppress

# From linux/sockios.h and linux/ethtool.h.
_SIOCETHTOOL, _GDRVINFO, _GLINK = 0x8946, 0x03, 0x0A
_GSTRINGS, _GFEATURES, _SFEATURES = 0x1B, 0x3A, 0x3B
_SS_FEATURES, _NAME_SIZE, _MOST_FEATURES = 4, 32, 256
#: Features come in blocks of 32, of which Linux has two.
_BLOCKS = 2


def driver_of(interface: str) -> str:
    return _ask(interface, struct.pack("I", _GDRVINFO))[4:36].rstrip(b"\0").decode()


def has_link(interface: str) -> bool:
    return bool(struct.unpack_from("4xI", _ask(interface, struct.pack("I", _GLINK)))[0])


def features_on(interface: str) -> set[str]:
    answer = _ask(interface, struct.pack("2I", _GFEATURES, _BLOCKS))
    low, high = struct.unpack_from("8x8xI4x8xI4x", answer)
    return {name for bit, name in enumerate(_names(interface)) if (high << 32 | low) >> bit & 1}


def set_features(interface: str, names: Collection[str], *, to: bool) -> set[str]:
    """Return those that have changed. A driver may have some fixed."""
    before = features_on(interface)
    if wanted := {name for name in names if (name in before) != to}:
        bits = sum(1 << bit for bit, name in enumerate(_names(interface)) if name in wanted)
        low, high = bits & 0xFFFFFFFF, bits >> 32
        _ask(interface, struct.pack("6I", _SFEATURES, _BLOCKS, low, low * to, high, high * to))
    return wanted & (before ^ features_on(interface))


def _names(interface: str) -> list[str]:
    answer = _ask(interface, struct.pack("2I", _GSTRINGS, _SS_FEATURES))
    (count,) = struct.unpack_from("8xI", answer)
    names = struct.unpack_from("12x" + f"{_NAME_SIZE}s" * count, answer)
    return [name.rstrip(b"\0").decode() for name in names]


def _ask(interface: str, command: bytes) -> bytes:
    """Zeros, if the driver does not answer."""
    answer = ctypes.create_string_buffer(command, _NAME_SIZE * _MOST_FEATURES)
    request = struct.pack("16sP16x", interface.encode(), ctypes.addressof(answer))
    with suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        fcntl.ioctl(sock, _SIOCETHTOOL, request)
    return answer.raw
