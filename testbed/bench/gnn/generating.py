"""Graphs to benchmark on."""

import numpy as np

from testbed.gnn.graphs import Graph

_CLASSES, _COMMUNITIES, _FEATURES = 16, 256, 32
#: The edges that stay in their community, and the nodes that have their community's class.
_INSIDE, _TYPICAL = 0.8, 0.85
#: A node's own features say little, so its class is mostly learnt from its neighbours.
_SIGNAL = 0.1


def generated(nodes: int, edges: int, seed: int = 0) -> Graph:
    """Communities whose members tend to share a class.

    Edges go both ways, and degrees have a heavy tail. A few edges are repeats.
    """
    chance, size = np.random.default_rng(seed), -(-nodes // _COMMUNITIES)
    popularity = np.cumsum(chance.lognormal(0, 1, nodes))
    first = popularity.searchsorted(chance.uniform(0, popularity[-1], edges // 2))
    is_inside, start = chance.random(len(first)) < _INSIDE, first // size * size
    low = np.where(is_inside, popularity[start], 0)
    high = np.where(is_inside, popularity[np.minimum(start + size, nodes) - 1], popularity[-1])
    second = popularity.searchsorted(chance.uniform(low, high))
    usual, unusual = np.arange(nodes) // size % _CLASSES, chance.integers(_CLASSES, size=nodes)
    y = np.where(chance.random(nodes) < _TYPICAL, usual, unusual)
    x = chance.normal(size=(nodes, _FEATURES))
    x += _SIGNAL * chance.normal(size=(_CLASSES, _FEATURES))[y]
    tenth = chance.integers(10, size=nodes)
    return Graph(
        np.block([[first, second], [second, first]]), x, y, tenth == 0, tenth == 1, tenth > 1
    )


def scattered(nodes: int, edges: int, seed: int = 0) -> Graph:
    """A harder one: most of a node's neighbours are remote, however it is cut, and they matter.

    Each class is joined at random to two others, and to no node of its own.
    """
    chance, y = np.random.default_rng(seed), np.arange(nodes) % _CLASSES
    first, steps = chance.integers(nodes, size=edges // 2), chance.choice((1, 6), edges // 2)
    second = chance.integers(nodes // _CLASSES, size=len(first)) * _CLASSES
    second += (first + steps) % _CLASSES
    x = chance.normal(size=(nodes, _FEATURES))
    x += 2 * _SIGNAL * chance.normal(size=(_CLASSES, _FEATURES))[y]
    tenth = chance.integers(10, size=nodes)
    return Graph(
        np.block([[first, second], [second, first]]), x, y, tenth == 0, tenth == 1, tenth > 1
    )
