"""An Isolation Forest as plain arrays, which scores as scikit-learn's does."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from lateen import Library

Matrix = NDArray[np.float32]
Scores = NDArray[np.float64]

MAX_DEPTH, MAX_TREES = 12, 1000
# Path lengths are summed as integers, in units of the reciprocal of this.
_ONE = 1 << 40


class Tree(BaseModel):
    """Nodes in preorder. A leaf has the column -1, and its number of samples as its limit."""

    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")

    columns: list[int] = Field(min_length=1, max_length=2 << MAX_DEPTH)
    limits: list[float]

    def nodes(self) -> list[tuple[int, int, float]]:
        """Each one's number in a complete tree, its column and its limit."""
        waiting, nodes = [1], []
        for column, limit in zip(self.columns, self.limits, strict=True):
            if not waiting or waiting[-1] >> MAX_DEPTH + 1:
                raise ValueError("a tree has too many nodes")
            nodes.append((number := waiting.pop(), column, limit))
            waiting += [2 * number + 1, 2 * number] if column >= 0 else []
        if waiting:
            raise ValueError("a tree lacks some nodes")
        return nodes


class Forest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    width: int = Field(ge=1, le=256)
    #: The rows that each tree was grown from.
    samples: int = Field(ge=2, le=1 << MAX_DEPTH)
    trees: list[Tree] = Field(min_length=1, max_length=MAX_TREES)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for tree in self.trees:
            for _, column, limit in tree.nodes():
                if column >= self.width or (column < 0 and not 1 <= limit <= self.samples):
                    raise ValueError("a tree's node is out of range")
        return self

    @classmethod
    def of(cls, fitted: Any) -> Self:
        """From an `IsolationForest` whose trees each saw every column."""
        trees = []
        for grown in (estimator.tree_ for estimator in fitted.estimators_):
            is_leaf = grown.children_left < 0
            columns = np.where(is_leaf, -1, grown.feature)
            limits = np.where(is_leaf, grown.n_node_samples, grown.threshold)
            trees.append(Tree(columns=columns.tolist(), limits=limits.tolist()))
        return cls(width=fitted.n_features_in_, samples=fitted.max_samples_, trees=trees)

    def scores(self, rows: Matrix) -> Scores:
        """From 0 to 1, and higher for rows that are sooner isolated."""
        nodes, shape = self._compiled
        padded = np.zeros((-len(rows) // 8 * -8, self.width), np.float32)
        padded[: len(rows)] = rows
        keys = _ordered(padded).reshape(-1, 8, self.width).transpose(0, 2, 1).copy()
        sums = np.zeros(len(padded), np.int64)
        places = (array.ctypes.data for array in (nodes, shape, keys))
        _sum_paths()(*places, len(padded), sums.ctypes.data)
        usual = _ONE * len(self.trees) * _usual_path(self.samples)
        return np.exp2(sums[: len(rows)] / -usual)

    @functools.cached_property
    def _compiled(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        trees, depth = [tree.nodes() for tree in self.trees], 0
        steps, columns, lengths = words = np.zeros((3, sum(map(len, trees))), np.int64)
        free = len(trees)
        for root, nodes in enumerate(trees):
            places, limits = {1: root}, _ordered(_floor(np.array([node[2] for node in nodes])))
            for (number, column, samples), limit in zip(nodes, limits.tolist(), strict=True):
                place, level = places[number], number.bit_length() - 1
                if column < 0:
                    # A leaf leads to itself.
                    steps[place], depth = place << 32 | 0xFFFF_FFFF, max(depth, level)
                    lengths[place] = round(_ONE * (level + _usual_path(samples)))
                else:
                    places[2 * number + 1], places[2 * number], free = free, free + 1, free + 2
                    steps[place], columns[place] = free - 1 << 32 | limit, 32 * column
        return words, np.array([free, len(trees), depth, 4 * self.width])


def _usual_path(samples: float) -> float:
    """The mean length of a failed search in a binary tree of so many."""
    if samples <= 2:
        return samples - 1
    return float(2 * (np.log(samples - 1) + np.euler_gamma) - 2 * (samples - 1) / samples)


def _floor(limits: Scores) -> Matrix:
    """The greatest 32-bit numbers that are not above these, which divide the rows alike."""
    nearest = limits.clip(-3e38, 3e38).astype(np.float32)
    return np.where(nearest > limits, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _ordered(numbers: Matrix) -> NDArray[np.uint32]:
    """Integers that compare as the numbers do."""
    bits = numbers.view(np.uint32)
    keys: NDArray[np.uint32] = bits | np.uint32(1 << 31)
    np.negative(bits, out=keys, where=numbers < 0)
    return keys


@functools.cache
def _sum_paths() -> Callable[..., int]:
    return _library().function("sum_paths", 5)


@functools.cache
def _library() -> Library:
    return Library("the scorer", Path(__file__).with_name("kernel.py").read_text())
