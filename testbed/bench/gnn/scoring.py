"""A two-layer GCN's accuracy, from its weights alone and without torch."""

import math
from typing import Any

import numpy as np

from testbed.gnn import Graph, Result
from testbed.gnn.partitions import Part, owners_of


class Scorer:
    def __init__(self, graph: Graph) -> None:
        edges = Part(graph, owners_of(graph, 1), 0, 1).adjacency("symmetric")[0]
        self._sums, self._labels = edges @ graph.x, graph.y[graph.test_mask]
        self._to_tested = edges[np.flatnonzero(graph.test_mask)]

    def accuracy(self, weights: dict[str, Any]) -> float:
        first, first_bias, second, second_bias = weights.values()
        hidden = np.maximum(self._sums @ first.T + first_bias, 0)
        scores = self._to_tested @ (hidden @ second.T) + second_bias
        return float(np.mean(scores.argmax(axis=1) == self._labels))

    def seconds_to(self, accuracy: float, result: Result) -> float:
        reached = (at for at, weights in result.checkpoints if self.accuracy(weights) >= accuracy)
        return next(reached, math.inf)
