"""The python target."""

import inspect
import linecache
from pathlib import Path

from dataplane.compiler.sources import ORIGINS
from dataplane.language.chain import stages_of
from dataplane.language.v1model.names import identifier
from dataplane.targets.engine import Engine
from dataplane.targets.python.engine import PythonEngine
from dataplane.targets.site import Site
from dataplane.targets.target import Target


class PythonTarget(Target):
    runs_source = True

    def start(self, seed: int, workers: int, site: Site) -> Engine:
        return PythonEngine(self.nf, self.program, seed)

    def files(self) -> dict[str, str]:
        """The source of each P4 program."""
        paths = (inspect.getfile(type(stage)) for stage in stages_of(self.nf).values())
        return {
            f"{identifier(Path(path).stem)}.py": "".join(linecache.getlines(path)).rstrip() + "\n"
            for path in paths
            if path in ORIGINS
        }
