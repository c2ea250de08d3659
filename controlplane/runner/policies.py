"""A deployment's residency and overload policies, which are kept beside its state."""

import json
from collections.abc import Callable
from pathlib import Path

from controlplane.residency import POLICIES, policy_named
from dataplane import LateenError
from dataplane.admission.policy import OverloadPolicy
from dataplane.loading import configuration
from dataplane.state import files

FILE, VERSION = "policies.json", 1


class Policies:
    def __init__(self, home: Path, on_damage: Callable[[Path, str], None]) -> None:
        self._path = home / FILE
        self.residency, self.overload = POLICIES[0], OverloadPolicy()
        if not self._path.exists():
            return
        try:
            stored = json.loads(self._path.read_bytes())
            if stored["lateen"] > VERSION:
                raise ValueError(
                    f"it has format {stored['lateen']}, and this Lateen reads {VERSION}"
                )
            self.overload = OverloadPolicy.model_validate(stored["overload"])
            self.residency = policy_named(stored["residency"])
        except (ValueError, LookupError, TypeError, AttributeError, LateenError) as error:
            on_damage(self._path, str(error).splitlines()[0])

    def set_residency(self, name: str) -> None:
        self._store(policy_named(name), self.overload)

    def set_overload(self, whole: str | None, patch: str) -> None:
        if whole is None:
            given = self.overload.model_dump(mode="json")
        else:
            given = configuration.parse_object("the policy", whole)
        settings = configuration.patched(given, configuration.parse_object("the policy", patch))
        self._store(
            self.residency, configuration.check_file(OverloadPolicy, settings, "the policy")
        )

    def _store(self, residency: str, overload: OverloadPolicy) -> None:
        fields = {"residency": residency, "overload": overload.model_dump(mode="json")}
        files.replace(self._path, json.dumps({"lateen": VERSION, **fields}, indent=2).encode())
        self.residency, self.overload = residency, overload
