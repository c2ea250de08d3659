"""The files that the settings of `nids` name, which are the client's and not the daemon's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dataplane import LateenError
from dataplane.language.settings import key_spelling

MAX_MODEL_SIZE = 12 << 20


def has_nids(nf: str) -> bool:
    return "nids" in map(str.strip, nf.lower().split(","))


def may_attach(settings: Mapping[str, Any]) -> bool:
    return any(_own_name(key) in ("model", "eve", "nids") for key in settings)


def attached(settings: Mapping[str, Any], data: dict[str, bytes]) -> dict[str, Any]:
    """The settings, with an absolute path for `eve`. The model goes into `data`."""
    result = dict(settings)
    for key, value in settings.items():
        name, is_path = _own_name(key), isinstance(value, str | Path) and value
        if name == "nids" and isinstance(value, Mapping):
            result[key] = attached(value, data)
        elif name == "model" and is_path:
            data[str(value)] = model_in(value)
        elif name == "eve" and is_path:
            result[key] = Path(value).expanduser().absolute()
    return result


def model_in(path: str | Path) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(MAX_MODEL_SIZE + 1)
    except OSError as error:
        raise LateenError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_MODEL_SIZE:
        raise LateenError(f"{path} is not a model: those have at most {MAX_MODEL_SIZE >> 20} MiB")
    return content


def _own_name(key: object) -> str:
    return key_spelling(str(key)).removeprefix("nids.")
