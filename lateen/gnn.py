"""Distributed GNN training. It needs the `gnn` extra."""

from testbed.gnn import BuiltIn, Graph, Options, Result, train
from testbed.gnn.shard import Shard

__all__ = ["BuiltIn", "Graph", "Options", "Result", "Shard", "train"]
