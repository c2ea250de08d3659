"""Finding an NF by its name or its file, and making an instance of it."""

import importlib.util
import os
import sys
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from controlplane.users_code import users_code
from dataplane import LateenError, NetworkFunction, Settings
from dataplane.errors import did_you_mean

#: Groups of entry points.
NFS, HOOKS = "lateen.nfs", "lateen.hooks"


def installed_names(group: str = NFS) -> list[str]:
    return sorted(entry_points(group=group).names)


def split_chain(text: str, folder: Path = Path()) -> list[str]:
    # A file's name may hold a comma.
    is_one_file = "," in text and os.path.isfile(folder / f"{text.rpartition('.py')[0]}.py")  # noqa: PTH113
    return [text] if is_one_file else [part.strip() for part in text.split(",")]


def split_file(name: str) -> tuple[str | None, str]:
    """The file that a name refers to, if any, and the class in it, if it names one."""
    file, _, class_name = name.rpartition(":")
    if file.lower().endswith(".py"):
        return file, class_name
    return name if name.lower().endswith(".py") else None, ""


def find(name: str, group: str = NFS) -> type[NetworkFunction]:
    """An installed NF's name, or `file.py`, or `file.py:Class`."""
    file, class_name = split_file(name)
    if file is not None:
        return _class_in(_import_file(Path(file)), file, class_name)
    for entry in entry_points(group=group, name=name.strip().lower()):
        function: type[NetworkFunction] = entry.load()
        return function
    hint = did_you_mean(name, installed_names(group))
    if group == HOOKS:
        raise LateenError(f"there is no hook program named `{name}`. {hint}")
    if Path(name).is_file():
        hint = "The NF comes first, then the captures. An NF's own file ends in .py."
    raise LateenError(f"there is no NF named `{name}`. {hint}")


def instantiate(function: type[NetworkFunction], config: Settings) -> NetworkFunction:
    with users_code(function):
        return function(config)


def summary(function: type[NetworkFunction]) -> str:
    return (vars(function).get("__doc__") or "").strip().partition("\n")[0]


def _import_file(path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise LateenError(f"{path}: {error.strerror}") from None
    file = str(path.resolve())
    module = ModuleType(f"lateen_nf_{len(sys.modules)}")
    module.__file__ = file
    sys.modules[module.__name__] = module
    # Last on the path, so that the NF can import its neighbours but not hide a library. An
    # editable install is found later still, so a user's own nf.py could hide that package.
    importlib.import_module("nf")
    sys.path.append(str(path.resolve().parent))
    with users_code(module):
        exec(compile(importlib.util.decode_source(source), file, "exec"), vars(module))
    return module


def _class_in(module: ModuleType, file: str, wanted: str) -> type[NetworkFunction]:
    classes = {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, NetworkFunction)
        if wanted or value.__module__ == module.__name__
    }
    if wanted:
        if wanted not in classes:
            raise LateenError(f"{file} has no NF `{wanted}`. {did_you_mean(wanted, classes)}")
        return classes[wanted]
    # A base class that another one extends is not the NF.
    final = [
        c
        for c in dict.fromkeys(classes.values())
        if not set(c.__subclasses__()) & {*classes.values()}
    ]
    if not final:
        raise LateenError(f"{file} defines no subclass of `NetworkFunction`")
    if len(final) > 1:
        choices = " or ".join(f"{file}:{function.__name__}" for function in final)
        raise LateenError(f"{file} defines several NFs. Name one: {choices}")
    return final[0]
