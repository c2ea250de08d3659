"""The python target."""

from dataplane.targets.engine import Engine
from dataplane.targets.python.engine import PythonEngine
from dataplane.targets.site import Site
from dataplane.targets.target import Target


class PythonTarget(Target):
    runs_source = True

    def start(self, seed: int, workers: int, site: Site) -> Engine:
        return PythonEngine(self.nf, self.program, seed)
