"""Words that the daemon and its clients share. They need no numpy."""

from collections.abc import Iterable
from typing import Any


def standouts_text(standouts: Iterable[Any]) -> str:
    return "; ".join(
        f"{s.feature}: {s.value:,.0f} (usual: up to {s.usual:,.0f})" for s in standouts
    )
