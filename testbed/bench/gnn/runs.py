"""Training one graph in several ways, with four workers."""

import logging
from collections.abc import Sequence
from typing import Any

from testbed.gnn import Graph, Options, Result, launching
from testbed.gnn.jobs import BuiltIn, Job
from testbed.gnn.partitions import owners_of
from testbed.lab.namespaces import Host

log = logging.getLogger("lateen")

WORKERS = 4
MODES = "sample", "stale", "predict"


class Runs:
    def __init__(
        self, name: str, graph: Graph, daemon: str, hidden: int = 64, **usual: Any
    ) -> None:
        self.name, self.graph, self._daemon, self._usual = name, graph, daemon, usual
        self._owners, self._model = owners_of(graph, WORKERS), BuiltIn(hidden=hidden)

    def train(self, hosts: Sequence[Host] = (), **given: Any) -> Result:
        log.info("%s: %s", self.name, ", ".join(f"{key} {value}" for key, value in given.items()))
        options = Options(workers=WORKERS, **self._usual, **given)
        job = Job(self.graph, self._owners, self._model, options, self._daemon)
        return launching.launch(job, hosts)
