"""What every worker of a run is given. Making it needs no torch."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from dataplane import Settings
from testbed.gnn.graphs import Graph
from testbed.gnn.options import Options

#: From the numbers of features and of classes, a torch module that takes features and a `Shard`.
Model = Callable[[int, int], Any]


class BuiltIn(Settings):
    model: Literal["gcn", "sage"] = "gcn"
    hidden: int = Field(default=64, ge=1, le=1 << 14)
    layers: int = Field(default=2, ge=1, le=64)

    def __call__(self, features: int, classes: int) -> Any:
        kind = resolve_name(f"testbed.gnn.models:{self.model.title()}")
        return kind(features, classes, self.hidden, self.layers)


@dataclass
class Job:
    graph: Graph
    owners: NDArray[np.uint8]
    model: Model
    options: Options
    #: The address of the node's daemon, if it needs one.
    daemon: str

    def digest(self) -> int:
        text = repr((self.options, self.graph.x.shape, self.graph.edge_index.shape))
        return zlib.crc32(self.owners.tobytes() + self.graph.y.tobytes() + text.encode())
