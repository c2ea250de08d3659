"""Cutting a graph into parts, one for each worker."""

from typing import Any

import numpy as np
import pymetis
from numpy.typing import NDArray
from scipy import sparse

from dataplane.errors import LateenError, did_you_mean
from testbed.gnn.graphs import Graph

Nodes = NDArray[np.intp]
NORMS = ("symmetric", "mean", "sum")


def owners_of(graph: Graph, workers: int) -> NDArray[np.uint8]:
    """Each node's worker. METIS gives every caller the same answer."""
    if workers > len(graph.x):
        raise LateenError(f"the graph has fewer nodes than the {workers} workers")
    if workers == 1:
        return np.zeros(len(graph.x), np.uint8)
    edges = graph.edge_index[:, graph.edge_index[0] != graph.edge_index[1]]
    one_way = sparse.csr_array((np.ones(edges.shape[1], np.bool_), edges), (len(graph.x),) * 2)
    both = one_way + one_way.T
    index = pymetis.zero_copy_dtype()
    adjacency = pymetis.CSRAdjacency(both.indptr.astype(index), both.indices.astype(index))
    _, owners = pymetis.part_graph(workers, adjacency, options=pymetis.Options(seed=1))
    return np.asarray(owners, np.uint8)


class Part:
    """One worker's nodes, and its halo: the other workers' nodes that have edges to them."""

    def __init__(self, graph: Graph, owners: NDArray[np.uint8], rank: int, workers: int) -> None:
        self._graph, (sources, targets) = graph, graph.edge_index
        from_here, self._to_here = owners[sources] == rank, owners[targets] == rank
        self.own: Nodes = np.flatnonzero(owners == rank)
        halo = self._distinct(sources[self._to_here & ~from_here])
        #: By owner, and then by number.
        self.halo: Nodes = halo[np.argsort(owners[halo], kind="stable")]
        self._places = np.zeros(len(owners), np.int32)
        self._places[np.concatenate([self.own, self.halo])] = range(len(self.own) + len(halo))
        bounds = np.searchsorted(owners[self.halo], range(workers + 1)).tolist()
        leaving, peers = from_here & ~self._to_here, [p for p in range(workers) if p != rank]
        senders, takers = sources[leaving], owners[targets[leaving]]
        #: For each other worker: its rows of the halo, and the own rows that are in its halo.
        self.imports = {peer: slice(bounds[peer], bounds[peer + 1]) for peer in peers}
        self.exports = {p: self._places[self._distinct(senders[takers == p])] for p in peers}

    def adjacency(self, norm: str) -> tuple[Any, Any]:
        """To the own nodes: from them, and from the halo."""
        if norm not in NORMS:
            raise LateenError(f"there is no norm `{norm}`. {did_you_mean(norm, NORMS)}")
        (all_sources, all_targets), nodes = self._graph.edge_index, len(self._graph.x)
        sources, targets = all_sources[self._to_here], all_targets[self._to_here]
        weights = np.ones(len(sources), np.float32)
        if norm == "mean":
            weights /= np.bincount(targets, minlength=nodes)[targets]
        elif norm == "symmetric":
            # As Kipf and Welling's: every node has one edge to itself.
            is_kept = sources != targets
            sources, targets = (np.concatenate([e[is_kept], self.own]) for e in (sources, targets))
            degrees = 1 + np.bincount(all_targets[all_sources != all_targets], minlength=nodes)
            scales = (degrees**-0.5).astype(np.float32)
            weights = scales[sources] * scales[targets]
        places, count = (self._places[targets], self._places[sources]), len(self.own)
        whole = sparse.csr_array((weights, places), (count, count + len(self.halo)))
        return whole[:, :count], whole[:, count:]

    def _distinct(self, nodes: NDArray[Any]) -> Nodes:
        return np.flatnonzero(np.bincount(nodes))
