"""Changing a running NF's live settings: all at once, and with nothing compiled."""

import json
import time
from typing import Any, NamedTuple

from controlplane.runner.rebuilding import Rebuilder
from controlplane.runtime.runtime import Runtime
from controlplane.tables.store import Store
from dataplane import LateenError, NetworkFunction, NoRoomError, Settings
from dataplane.language.chain import stages_of
from dataplane.language.live import Checked, differ_in_live_alone, has_live_settings, reusing
from dataplane.loading.configuration import patched
from dataplane.loading.configured import ConfiguredNf, hosts_in
from dataplane.loading.users_code import users_code
from dataplane.state.transaction import Transaction


class Reading(NamedTuple):
    """One version of the settings."""

    given: dict[str, Any]
    configured: ConfiguredNf
    checked: Checked


class LiveSettings:
    def __init__(
        self, runtime: Runtime, text: str, configured: ConfiguredNf, checked: Checked
    ) -> None:
        self._runtime, self._stages = runtime, stages_of(runtime.nf)
        self._now = self._next = Reading(json.loads(text), configured, checked)
        live = {n: c for n, c in self._configs(self._now).items() if has_live_settings(c)}
        self.are_there = bool(live)
        self._rebuilders = {
            name: Rebuilder(self._stages[name], config, name and f"{name}.")
            for name, config in live.items()
            if type(self._stages[name]).reconfigure is NetworkFunction.reconfigure
        }
        self._text = text

    @property
    def hosts(self) -> set[str]:
        """The addresses that were last read."""
        return hosts_in(self._text)

    def read(self, whole_json: str | None, patch_json: str) -> bool:
        """Return whether only live settings differ."""
        given = self._now.given if whole_json is None else json.loads(whole_json or "{}")
        given, self._text = (
            patched(given, json.loads(patch_json or "{}")),
            f"{whole_json} {patch_json}",
        )
        with reusing(self._now.checked) as checked:
            self._next = Reading(given, self._now.configured.with_settings(given), checked)
        old, new = (each.configured for each in (self._now, self._next))
        pairs = old.configs.values(), new.configs.values()
        return old.files == new.files and all(map(differ_in_live_alone, *pairs))

    def apply(self, store: Store) -> float:
        """Return for how long packets waited. After an error, the settings are as they were."""
        old, new = self._configs(self._now), self._configs(self._next)
        transaction, touched = Transaction(store.state), []
        with self._runtime.whole_state():
            try:
                for name, config in new.items():
                    if config != old[name]:
                        touched.append(name)
                        self._reconfigure(name, config, store, transaction)
                transaction.check()
            except LateenError:
                # A stage's own objects may have changed, so its state must follow them back.
                for name in touched:
                    self._reconfigure(name, old[name], store, transaction)
                self._commit(transaction)
                raise
            self._now = self._next
            pause = self._commit(transaction)
        self._runtime.controllers.reconfigure(touched)
        return pause

    def _configs(self, reading: Reading) -> dict[str, Settings]:
        return dict(zip(self._stages, reading.configured.configs.values(), strict=True))

    def _reconfigure(
        self, name: str, config: Settings, store: Store, transaction: Transaction
    ) -> None:
        stage = self._stages[name]
        with transaction.collecting():
            if name in self._rebuilders:
                self._rebuilders[name].reconfigure(config, store, transaction)
            else:
                with users_code(type(stage), passing=(NoRoomError,)):
                    stage.reconfigure(config)
        stage.config = config

    def _commit(self, transaction: Transaction) -> float:
        with self._runtime.loop.held():
            started = time.perf_counter()
            transaction.commit()
            pause = time.perf_counter() - started
        transaction.note_initial_entries()
        return pause
