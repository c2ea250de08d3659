"""A P4 program's own headers as text, for a trace."""

from typing import Any

from dataplane.language.bits import Bits
from dataplane.language.showing import show
from dataplane.language.v1model.headers import span_of
from dataplane.language.v1model.phv import Phv
from dataplane.language.v1model.structs import Varbit


def show_headers(phv: Phv) -> dict[str, dict[str, str]]:
    valid = (header for header in phv.hdr._headers if header.valid)
    return {
        header._name.removeprefix("hdr."): {
            name: _show(name, kind, getattr(header, name)) for name, kind in header._fields.items()
        }
        for header in valid
    }


def _show(name: str, kind: Any, value: Any) -> str:
    if isinstance(kind, Varbit):
        return f"({span_of(value)[1]} bytes)"
    if isinstance(value, tuple):
        value = sum(word << 64 * place for place, word in enumerate(value))
    is_address = name.lower().endswith("addr")
    return show(Bits(kind.width, ""), value, "address" if is_address else name)
