"""Values and headers as text for people."""

import re
from typing import Any

from dataplane.language.bits import Bits, show_address
from dataplane.language.packets.flows import FiveTuple, show_protocol
from dataplane.language.packets.numbers import TcpFlag
from dataplane.language.packets.packet import Packet
from dataplane.language.records import Kind, Record

# A 32-bit field with one of these names is taken for an IPv4 address.
_HOSTS = ("src", "dst", "address", "remote", "host")


def show(kind: Kind, value: Any, name: str = "") -> str:
    if isinstance(value, FiveTuple):
        return str(value)
    if actions := getattr(value, "_actions", ()):
        number = min(value.choice, len(actions) - 1)
        return show(actions[number], getattr(value, f"action{number}"))
    if isinstance(value, Record):
        fields = (f"{n}={show(k, getattr(value, n), n)}" for n, k in value._fields.items())
        return f"{type(value).__name__}({', '.join(fields)})"
    assert isinstance(kind, Bits)
    # As P4 programs name them.
    name = "address" if re.fullmatch(r"\w*Addr|hdr_\w*_addr", name) else name
    if kind.name == "Address" or (kind.width in (32, 128) and name.rpartition("_")[2] in _HOSTS):
        return show_address(kind, value)
    if kind.width == 48 and name in _HOSTS:
        return value.to_bytes(6).hex(":")  # type: ignore[no-any-return]
    if name in ("protocol", "next_header"):
        return show_protocol(value).removeprefix("protocol ")
    return f"{value:#06x}" if name in ("checksum", "ethertype") else str(int(value))


def show_headers(packet: Packet) -> dict[str, dict[str, str]]:
    """Each header that the packet has, in wire order, with its fields."""
    aliases = (packet.ports, packet.inner.ports)
    present = [header for header in packet._headers if header.valid]
    present = [header for header in present if header not in aliases and not header._is_alias]
    shown = {}
    for header in sorted(present, key=lambda header: header.start):
        fields = {n: show(kind, getattr(header, n), n) for n, kind in header._fields.items()}
        if header is packet.tcp or header is packet.inner.tcp:
            flags = (flag.name for flag in TcpFlag if flag & header.flags)
            fields["flags"] = "+".join(flags) or "none"
        shown[header._name] = fields
    return shown


def show_fields(fields: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in fields.items())
