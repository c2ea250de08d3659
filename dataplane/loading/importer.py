"""Importing an NF's file, and the modules that lie beside it.

Each folder's modules go into a package of their own, so two NFs can each have a `helpers.py`.
"""

import builtins
import importlib.util
import itertools
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from dataplane.compiler.sources import ORIGINS, remember
from dataplane.errors import LateenError
from dataplane.loading.users_code import users_code

#: No module beside an NF hides these.
RESERVED = {"lateen", "dataplane", "nf", "controlplane", "testbed", *sys.stdlib_module_names}
_numbers = itertools.count(1)


class Importer:
    """Of one NF's or one chain's `files`. Those in one folder share its modules."""

    def __init__(self, files: Iterable[str]) -> None:
        self._folders = {Path(file).resolve().parent: None for file in files}
        self._packages: dict[Path, _Package] = {}

    def load(self, path: Path) -> ModuleType:
        if path.suffix.lower() == ".p4":
            return _translated(path)
        try:
            source = path.read_bytes()
        except OSError as error:
            raise LateenError(f"{path}: {error.strerror}") from None
        file = path.resolve()
        if file.parent not in self._packages:
            self._packages[file.parent] = _Package(file.parent)
        if len(self._folders) == 1 and str(file.parent) not in sys.path:
            # For `importlib.import_module`. An editable install is found after the path.
            for name in RESERVED - sys.stdlib_module_names:
                importlib.import_module(name)
            sys.path.append(str(file.parent))
        module = ModuleType(f"lateen_nf_{next(_numbers)}")
        vars(module).update(__file__=str(file), __builtins__=self._packages[file.parent].builtins)
        sys.modules[module.__name__] = module
        with users_code(module):
            exec(compile(importlib.util.decode_source(source), file, "exec"), vars(module))
        return module


def _translated(path: Path) -> ModuleType:
    from dataplane.p4.translation.program import translate

    translation, file = translate(path), f"{path.resolve()} as Python"
    remember(file, translation.text)
    ORIGINS[file] = translation.origins
    module = ModuleType(f"lateen_nf_{next(_numbers)}")
    module.__file__, sys.modules[module.__name__] = file, module
    with users_code(module):
        exec(compile(translation.text, file, "exec"), vars(module))
    return module


class _Package:
    """It finds a folder's modules, and gives each an `import` that leads to the others."""

    def __init__(self, folder: Path) -> None:
        self._name, self._folders = f"lateen_folder_{next(_numbers)}", [str(folder)]
        self.builtins = vars(builtins) | {"__import__": self._import}
        sys.modules[self._name] = package = ModuleType(self._name)
        package.__path__ = self._folders
        sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{self._name}.") else None
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader, spec.loader_state = _Loader(name, spec.origin), self.builtins
        return spec

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        first = name.partition(".")[0]
        if level or first in RESERVED or not self._has(first):
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self._name}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self._name}.{first}"]

    def _has(self, name: str) -> bool:
        """Not if it would hide an installed library."""
        libraries = [path for path in sys.path if Path(path).name.endswith("-packages")]
        own = PathFinder.find_spec(name, self._folders)
        # A folder without an `__init__.py` may be mere data.
        rivals = libraries if own and own.origin else set(sys.path) - set(self._folders)
        return own is not None and PathFinder.find_spec(name, list(rivals)) is None


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        vars(module)["__builtins__"] = module.__spec__.loader_state
        super().exec_module(module)
