"""From a settings file and `--set` options to an NF's checked `Config`."""

import ipaddress
import json
import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from dataplane import LateenError, NetworkFunction, Settings
from dataplane.errors import did_you_mean
from dataplane.language.settings import FileResolver, key_spelling
from dataplane.loading.users_code import users_code

log = logging.getLogger("lateen")

Model = TypeVar("Model", bound=Settings)

MAX_FILE_SIZE = 64 << 20
MAX_VALUES = 5_000_000
MAX_DEPTH = 32
#: A settings file may state its format as `lateen: 1`.
FORMAT_KEY, FORMAT_VERSION = "lateen", 1

#: In bytes. Less is read sooner than libyaml is loaded.
_LONG_YAML = 2048

_ADDRESS_TYPES: dict[str, Callable[[str], object]] = {
    "ip_v4_address": ipaddress.IPv4Address,
    "ip_v6_address": ipaddress.IPv6Address,
    "ip_v4_network": ipaddress.IPv4Network,
    "ip_v6_network": ipaddress.IPv6Network,
    "ip_any_address": ipaddress.ip_address,
    "ip_any_network": ipaddress.ip_network,
}


def gather(file: Path | None, assignments: Sequence[str], taker: str = "--set") -> dict[str, Any]:
    """The file's settings, with each `KEY=VALUE` in place of what it says."""
    settings = read_file(file) if file else {}
    assigned = set()
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise LateenError(f"{taker} takes KEY=VALUE, not `{assignment}`")
        if key_spelling(key) in assigned:
            log.warning("`%s` is set twice, and the last value counts. A list is [a, b].", key)
        assigned.add(key_spelling(key))
        # YAML would take the IPv6 address `fe80::` for a key.
        is_text = text.rstrip().endswith(":")
        value = text if is_text else parse(f"{taker} {key}", text, as_json=False)
        settings = patched(settings, {key: value})
    return settings


def patched(settings: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    replaced = set(map(key_spelling, patch))
    return {k: v for k, v in settings.items() if key_spelling(k) not in replaced} | patch


def check(
    function: type[NetworkFunction],
    settings: dict[str, Any],
    files: FileResolver | None = None,
    *,
    title: str = "",
) -> Settings:
    if not (isinstance(function.Config, type) and issubclass(function.Config, Settings)):
        raise LateenError(f"{function.__name__}.Config must be a subclass of `Settings`")
    try:
        with users_code(function, passing=(ValidationError,)):
            return function.Config.model_validate(settings, context=files)
    except ValidationError as error:
        first, *others = error.errors()
        key = _path_of(first)
        problem = _describe(key and f"the setting `{key}`", first)
        if first["type"] == "missing" and len(first["loc"]) == 1:
            example = missing_examples(function, {}).get(key, "VALUE")
            problem += f" Give it with --set {key}={_as_typed(example)}"
        more = f" (and {len(others)} more)" if others else ""
        raise LateenError(f"{title or function.__name__}: {problem}{more}") from None


def check_options(model: type[Model], options: dict[str, Any]) -> Model:
    """Read a command's options as settings are read."""
    try:
        return model.model_validate(options)
    except ValidationError as error:
        first = error.errors()[0]
        option = "".join(f"--{name}".replace("_", "-") for name in first["loc"][:1])
        raise LateenError(_describe(option, first)) from None


def check_file(model: type[Model], content: dict[str, Any], path: Path | str) -> Model:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        raise LateenError(f"{path}: {describe_error(error)}") from None


def describe_error(error: ValidationError, what: str = "") -> str:
    first = error.errors()[0]
    key = _path_of(first)
    return _describe(key and f"{what}`{key}`", first)


def missing_examples(function: type[NetworkFunction], settings: dict[str, Any]) -> dict[str, Any]:
    """The NF's own example for each setting that it needs and `settings` lacks."""
    given = set(map(key_spelling, settings))
    return {
        name: field.examples[0]
        for name, field in getattr(function.Config, "model_fields", {}).items()
        if field.is_required() and field.examples and name not in given
    }


def read_file(path: Path, newest: int = FORMAT_VERSION) -> dict[str, Any]:
    """`newest` is the last version of its format."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_SIZE + 1)
    except OSError as error:
        raise LateenError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_FILE_SIZE:
        raise LateenError(f"{path}: a settings file has at most {MAX_FILE_SIZE >> 20} MiB")
    settings = parse(str(path), content, as_json=path.suffix.lower() == ".json")
    if settings is None:
        log.warning("%s holds no settings, so the defaults apply.", path)
        return {}
    if not isinstance(settings, dict):
        raise LateenError(f"{path}: expected `key: value` lines, with a space after each colon")
    check_version(settings.pop(FORMAT_KEY, FORMAT_VERSION), newest, f"{path}: it")
    return settings


def check_version(version: object, newest: int, subject: str) -> None:
    if str(version) not in map(str, range(1, newest + 1)):
        known = "1" if newest == 1 else f"1 to {newest}"
        raise LateenError(f"{subject} has format {version}, and this Lateen reads {known}")


def parse_object(where: str, text: str) -> dict[str, Any]:
    """No text is an empty object."""
    settings = parse(where, text or "{}", as_json=True)
    if not isinstance(settings, dict):
        raise LateenError(f"{where} must be a JSON object")
    return settings


def parse(where: str, content: str | bytes, *, as_json: bool) -> Any:
    try:
        if as_json:
            value = json.loads(content, object_pairs_hook=_without_repeats)
        else:
            value = _load_yaml(content)
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark and isinstance(content, bytes) else ""
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        if isinstance(content, bytes) and "\N{NO-BREAK SPACE}".encode() in content:
            problem += ". It holds a no-break space, which is not a space to YAML or JSON."
        raise LateenError(f"{where}{line}: {problem}") from None
    except RecursionError:
        raise LateenError(f"{where}: values nest more than {MAX_DEPTH} deep") from None
    except Exception as error:
        # ruamel asserts on a version that it lacks, and a tag's constructor fails as it may.
        problem = f"a %YAML directive or a !!tag does not suit what follows it ({error})"
        raise LateenError(f"{where}: {problem}") from None
    _check_extent(where, value)
    return value


def _load_yaml(content: str | bytes) -> Any:
    if isinstance(content, bytes) and len(content) > _LONG_YAML:
        from dataplane.loading import plain_yaml

        with suppress(plain_yaml.NotPlainError):
            return plain_yaml.load(content, MAX_DEPTH)
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH
    return yaml.load(content)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"`{key}` is given twice")
    return mapping


def _check_extent(where: str, value: Any) -> None:
    """YAML's aliases can make a short file stand for an endless one."""
    level, total, kinds = [value], 0, {dict, list, tuple}
    for _ in range(MAX_DEPTH):
        if kinds.isdisjoint(map(type, level)):
            return
        containers = [item for item in level if type(item) in kinds]
        total += sum(map(len, containers))
        if total > MAX_VALUES:
            raise LateenError(f"{where}: it holds more than {MAX_VALUES:,} values")
        level = [
            *chain(*[each.values() if isinstance(each, dict) else each for each in containers])
        ]
        if not level:
            return
    raise LateenError(f"{where}: values nest more than {MAX_DEPTH} deep")


def _path_of(details: ErrorDetails) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in details["loc"])
    return "".join(steps).lstrip(".")


def _describe(subject: str, details: ErrorDetails) -> str:
    kind, given = details["type"], details["input"]
    message = details["msg"].removeprefix("Value error, ").replace("Input ", "it ")
    if kind in ("missing", "missing_argument"):
        return f"{subject} is missing."
    if kind in _ADDRESS_TYPES and isinstance(given, str):
        try:
            _ADDRESS_TYPES[kind](given)
        except ValueError as error:
            message = f"{message} ({error})"
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", message)
        message = f"{message}. {did_you_mean(str(given), choices)}".partition(". Choose")[0]
    if not subject:
        return message
    shown = "" if isinstance(given, dict) else f" cannot be {str(given)[:60]!r}"
    shown = " has no value" if given is None else shown
    return f"{subject}{shown}: {message[0].lower()}{message[1:]}"


def _as_typed(example: Any) -> str:
    return example if isinstance(example, str) else f"'{json.dumps(example)}'"
