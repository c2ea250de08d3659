"""Words that the controller and its commands share. They need no numpy."""

from collections.abc import Iterable
from typing import Any


def top_features_text(top_features: Iterable[Any]) -> str:
    return "; ".join(
        f"{s.feature}: {s.value:,.0f} (usual: up to {s.usual:,.0f})" for s in top_features
    )
