"""Finding a device by its name or its path."""

import os
from pathlib import Path
from typing import Any

from dataplane import LateenError
from dataplane.errors import did_you_mean
from dataplane.language.settings import key_spelling
from dataplane.loading import catalog, configuration
from dataplane.planner.device import FOLDER, NEWEST_FORMAT, Device

_SUFFIXES = (".yaml", ".yml", ".json")
_BASE, _MOST_BASES = "based_on", 8


def own_folder() -> Path:
    home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return Path(home, "lateen", "devices")


def known() -> dict[str, Path]:
    """A user's own take the place of built-in ones."""
    files = (path for folder in (FOLDER, own_folder()) for path in sorted(folder.glob("*")))
    return {path.stem.lower(): path for path in files if path.suffix.lower() in _SUFFIXES}


def is_path(given: str) -> bool:
    return "/" in given or given.lower().endswith(_SUFFIXES)


def name_from(given: str, beside: Path) -> str:
    """What a file in that folder calls a device, as it is called from here."""
    return os.path.join(beside, given) if is_path(given) else given  # noqa: PTH118


def is_another_hosts(given: str) -> bool:
    """Whether it has a host's measured costs, and not this host's."""
    return locate(given).parent == FOLDER and find(given).mac is None


def find(given: str, beside: Path = Path()) -> Device:
    """`given` is a name, a target that has a usual device, or a path from `beside`."""
    path = locate(given, beside)
    content = {"name": path.stem} | _content(path, _MOST_BASES)
    return configuration.check_file(Device, content, path)


def locate(given: str, beside: Path = Path()) -> Path:
    if is_path(given):
        return beside / given
    name, files = given.strip().lower().replace("_", "-"), known()
    files = {each.replace("_", "-"): path for each, path in files.items()}
    is_target = name not in files and name in catalog.installed_names(catalog.TARGETS)
    if is_target and (usual := catalog.installed(catalog.TARGETS, name, "target").device):
        return locate(usual)
    if name not in files:
        raise LateenError(f"there is no device `{given[:80]}`. {did_you_mean(name, files)}")
    return files[name]


def _content(path: Path, bases_left: int) -> dict[str, Any]:
    content = _merged({}, configuration.read_file(path, NEWEST_FORMAT))
    if (base := content.pop(_BASE, None)) is None:
        return content
    if not bases_left:
        raise LateenError(f"{path}: `{_BASE}` goes round in a circle, or over {_MOST_BASES} deep")
    other = locate(str(base), path.parent)
    if other == path:
        other = FOLDER / f"{path.stem}.yaml"
    inherited = _content(other, bases_left - 1)
    inherited.pop("name", None)
    return _merged(inherited, content)


def _merged(base: dict[str, Any], changes: dict[Any, Any]) -> dict[str, Any]:
    merged = dict(base)
    for given, value in changes.items():
        before = merged.get(key := key_spelling(given))
        if isinstance(value, dict):
            value = _merged(before if isinstance(before, dict) else {}, value)
        merged[key] = value
    return merged
