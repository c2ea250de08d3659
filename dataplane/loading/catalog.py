"""Finding what is installed by its name, and an NF by its file too."""

import os
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from dataplane import LateenError, NetworkFunction, Settings
from dataplane.errors import did_you_mean
from dataplane.language.port_map import PortMap, made_for
from dataplane.loading.importer import Importer
from dataplane.loading.users_code import users_code

#: Groups of entry points.
NFS, HOOKS, TARGETS, PORTS = "lateen.nfs", "lateen.hooks", "lateen.targets", "lateen.ports"
_MOST_COMMAS = 32
_loaded: dict[tuple[str, str], Any] = {}


def installed_names(group: str = NFS) -> list[str]:
    return sorted(entry_points(group=group).names)


def installed(group: str, name: str, what: str) -> Any:
    """What an entry point names. `what` says what that is, for a message."""
    key = group, name.strip().lower()
    if key not in _loaded:
        entries = [entry for entry in entry_points(group=group) if entry.name.lower() == key[1]]
        if not entries:
            hint = did_you_mean(name, installed_names(group))
            raise LateenError(f"there is no {what} `{name[:80]}`. {hint}")
        try:
            _loaded[key] = entries[0].load()
        except (ImportError, AttributeError) as error:
            raise LateenError(f"`{name}` is installed, but cannot be loaded: {error}") from None
    return _loaded[key]


def split_chain(text: str, folder: Path = Path()) -> list[str]:
    """A file's name may hold commas, so the longest run of parts that names a file is one NF."""

    def is_file(name: str) -> bool:
        file = split_file(name)[0]
        return file is not None and os.path.isfile(folder / file)  # noqa: PTH113

    parts, stages = text.split(","), []
    while parts:
        ends = range(min(len(parts), _MOST_COMMAS + 1), 1, -1)
        end = next((end for end in ends if is_file(",".join(parts[:end]).strip())), 1)
        stages.append(",".join(parts[:end]).strip())
        del parts[:end]
    return stages


def split_file(name: str) -> tuple[str | None, str]:
    """The file that a name refers to, if any, and the class in it, if it names one."""
    file, _, class_name = name.rpartition(":")
    if file.lower().endswith(".py"):
        return file, class_name
    return name if name.lower().endswith((".py", ".p4")) else None, ""


def stem_of(name: str) -> str:
    """Of an NF's file, or else its name."""
    file = split_file(name)[0]
    return Path(file).stem if file else name


def find(name: str, group: str = NFS, importer: Importer | None = None) -> type[NetworkFunction]:
    """An installed NF's name, or `file.py`, or `file.py:Class`, or `program.p4`."""
    file, class_name = split_file(name)
    if file is not None:
        return _class_in((importer or Importer([file])).load(Path(file)), file, class_name)
    if group == NFS and Path(name).is_file() and name.lower() not in installed_names():
        hint = "The NF comes first, then the captures. An NF's own file ends in .py or .p4."
        raise LateenError(f"there is no NF named `{name}`. {hint}")
    function: type[NetworkFunction] = installed(
        group, name, "hook program named" if group == HOOKS else "NF named"
    )
    return function


def instantiate(
    function: type[NetworkFunction], config: Settings, ports: PortMap
) -> NetworkFunction:
    with users_code(function), made_for(ports):
        nf = function(config)
    nf._port_map = ports
    return nf


def summary(function: type[NetworkFunction]) -> str:
    return (vars(function).get("__doc__") or "").strip().partition("\n")[0]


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
