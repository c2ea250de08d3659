"""From what a user typed to an NF: one name or a chain of them, each with its settings."""

import json
import os
import re
from collections.abc import Mapping
from copy import copy
from typing import Any, Self

from dataplane import Hook, LateenError, NetworkFunction
from dataplane.errors import did_you_mean
from dataplane.language.chain import Chain
from dataplane.language.port_map import PortMap, current_ports, roles_of
from dataplane.language.settings import FileResolver, FileSetting, key_spelling
from dataplane.loading import catalog, configuration
from dataplane.loading.importer import Importer

MAX_STAGES = 16

#: A name, a chain, a path or a class.
Named = str | os.PathLike[str] | type[NetworkFunction]
Stages = dict[str, type[NetworkFunction]]


class ConfiguredNf:
    """Checked settings for `NF` or `NF,NF,...`. With `assume`, examples fill what is missing."""

    def __init__(
        self,
        nf: Named,
        settings: Mapping[str, Any],
        *,
        assume: bool = False,
        locate: FileResolver = lambda file: file.path,
        ports: PortMap | None = None,
    ) -> None:
        """`locate` says where each file that a setting names is to be found."""
        if not isinstance(nf, type | str | os.PathLike):
            raise LateenError(f"an NF is a class, a name, a chain or a path, not {nf!r}")
        #: The NF's own files, and those that its settings name.
        self.sources = [] if isinstance(nf, type) else _files_in(os.fspath(nf))
        self._stages = _own_stage(nf) if isinstance(nf, type) else _find_stages(os.fspath(nf))
        self._locate = locate
        roles = (role for function in self._stages.values() for role in roles_of(function))
        self.ports = (ports or current_ports()).with_roles(roles)
        self._check(settings, assume=assume)

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """The same classes."""
        other = copy(self)
        other._check(settings, assume=False)
        return other

    def _check(self, settings: Mapping[str, Any], *, assume: bool) -> None:
        self.files: list[FileSetting] = []
        settings = dict(settings)

        def note(file: FileSetting) -> str:
            self.files.append(file)
            return self._locate(file)

        self._is_chain = len(self._stages) > 1
        shares = _share_out(self._stages, settings) if self._is_chain else None
        self.configs = {}
        #: The settings that took an example's value.
        self.assumed: list[str] = []
        for name, function in self._stages.items():
            own = settings if shares is None else shares[name]
            examples = configuration.missing_examples(function, own) if assume else {}
            self.assumed += (self._key(name, key) for key in examples)
            self.configs[name] = configuration.check(function, own | examples, note)

    def build(self) -> NetworkFunction:
        stages = {
            name: catalog.instantiate(function, self.configs[name], self.ports)
            for name, function in self._stages.items()
        }
        return Chain(stages) if self._is_chain else next(iter(stages.values()))

    @property
    def summary(self) -> str:
        return " Then: ".join(filter(None, map(catalog.summary, self._stages.values())))

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, defaults included, as JSON holds it."""
        return {
            self._key(name, key): value
            for name, config in self.configs.items()
            for key, value in config.model_dump(mode="json", fallback=str).items()
        }

    @property
    def hosts(self) -> set[str]:
        return hosts_in(json.dumps(self.settings))

    def _key(self, stage: str, key: str) -> str:
        return f"{stage}.{key}" if self._is_chain else key


def hosts_in(settings_json: str) -> set[str]:
    """All that looks like an IP address, but for a collector's."""
    return set(re.findall(r"[0-9a-f]*[.:][0-9a-f.:]+", re.sub(r'://[^"]*', "", settings_json)))


def _own_stage(function: type) -> Stages:
    if not issubclass(function, NetworkFunction):
        raise LateenError(f"{function.__name__} is not a subclass of `NetworkFunction`")
    return {"": function}


def _files_in(text: str) -> list[str]:
    return [file for part in catalog.split_chain(text) if (file := catalog.split_file(part)[0])]


def _find_stages(text: str) -> Stages:
    parts = catalog.split_chain(text)
    if len(parts) > MAX_STAGES:
        raise LateenError(f"a chain has at most {MAX_STAGES} NFs")
    if len(parts) > 1 and not all(parts):
        raise LateenError(f"`{text}` lacks a name. Write a chain without spaces: firewall,natlb")
    importer = Importer(_files_in(text))
    functions = {part: catalog.find(part, importer=importer) for part in dict.fromkeys(parts)}
    for part, function in functions.items():
        if issubclass(function, Hook):
            raise LateenError(f"{part} is a hook. Attach it with `lateen hook add`.")
    stages: Stages = {}
    for part in parts:
        stem = re.sub(r"\W+", "_", catalog.stem_of(part).lower())
        name, copies = stem, 1
        while name in stages:
            copies += 1
            name = f"{stem}_{copies}"
        stages[name] = functions[part]
    return stages


def _share_out(stages: Stages, settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each stage's settings. A key needs its stage's name only if several stages have it."""
    shares: dict[str, dict[str, Any]] = {name: {} for name in stages}
    for key, value in settings.items():
        stage, dot, inner = key_spelling(key).partition(".")
        if dot and stage not in stages:
            raise LateenError(f"the chain has no `{stage}`. {did_you_mean(stage, stages)}")
        if dot:
            shares[stage][inner] = value
        elif stage in stages and isinstance(value, dict | None):
            shares[stage] |= {key_spelling(name): item for name, item in (value or {}).items()}
        else:
            shares[_only_taker(stages, stage)][stage] = value
    return shares


def _only_taker(stages: Stages, key: str) -> str:
    keys = {
        name: [*map(key_spelling, getattr(nf.Config, "model_fields", ()))]
        for name, nf in stages.items()
    }
    takers = [name for name in stages if key in keys[name]]
    if not takers:
        known = {*stages, *(other for own in keys.values() for other in own)}
        raise LateenError(f"the chain has no setting `{key}`. {did_you_mean(key, known)}")
    if len(takers) > 1:
        choices = " or ".join(f"`{name}.{key}`" for name in takers)
        raise LateenError(f"several NFs of the chain have the setting `{key}`. Write {choices}.")
    return takers[0]
