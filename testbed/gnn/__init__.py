"""Full-graph training of a GNN on several workers. It needs the `gnn` extra."""

from dataplane import LateenError

try:
    from testbed.gnn.graphs import Graph
    from testbed.gnn.jobs import BuiltIn
    from testbed.gnn.launching import train
    from testbed.gnn.options import Options, Result
except ModuleNotFoundError as error:
    raise LateenError(f"this needs {error.name}. Run: pip install 'lateen[gnn]'") from None

__all__ = ["BuiltIn", "Graph", "Options", "Result", "train"]
