"""Running the controllers of an NF's stages."""

import json
import pickle
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from pydantic import ValidationError, validate_call

from dataplane import SECOND, Controller, LateenError, Metric, NetworkFunction, Report
from dataplane.errors import UnsupportedError, did_you_mean
from dataplane.language.chain import stages_of
from dataplane.language.controller import Runtime
from dataplane.language.settings import key_spelling
from dataplane.loading.configuration import describe_error
from dataplane.loading.users_code import report_of, users_code
from dataplane.ports.batch import Batch
from dataplane.targets.engine import LATEST_TIME, Engine

MAX_METRICS = 10_000
_METRIC_NAME = re.compile(r"[a-zA-Z][a-zA-Z0-9_]{0,127}")


class Controllers:
    """Making them checks their settings. In a deployment, one that fails later stops no packet."""

    def __init__(self, nf: NetworkFunction, runtime: Runtime) -> None:
        self._runtime = runtime
        self._by_stage: dict[str, Controller[Any]] = {}
        for name, stage in stages_of(nf).items():
            with users_code(type(stage)):
                controller = stage.make_controller()
            if isinstance(controller, Controller):
                controller.runtime, self._by_stage[name] = runtime, controller
            elif controller is not None:
                raise LateenError(f"{stage._title}: `make_controller` must return a Controller")
        #: The time of each one's last tick, or of its start.
        self._ticked = dict.fromkeys(self._by_stage, 0)
        self._problem, self._are_running = "", False

    def start(self, engine: Engine, states: dict[str, bytes]) -> None:
        self._engine, self._are_running = engine, True
        for name, controller in self._by_stage.items():
            state, self._ticked[name] = None, self._runtime.now
            with self._survived(controller):
                state = pickle.loads(states[name]) if name in states else None
            with users_code(type(controller)):
                self._starting = controller
                controller.start(state)
        self._mirror()

    def reconfigure(self, stages: Iterable[str]) -> None:
        for controller in filter(None, map(self._by_stage.get, stages)):
            with self._survived(controller):
                controller.reconfigure()
        self._mirror()

    def stop_once(self) -> None:
        if self._are_running:
            self.stop()

    def stop(self) -> dict[str, bytes]:
        states, self._are_running = {}, False
        for name, controller in self._by_stage.items():
            with self._survived(controller):
                state = controller.stop()
                states[name] = pickle.dumps(state if self._runtime.is_deployed else None)
        self._mirror()
        return states

    def process(self, process: Callable[[Batch], None], batch: Batch) -> None:
        """Recorded packets, with each tick in its place. Their clock stands still meanwhile."""
        if not any(each.interval or each.packets_per_tick for each in self._by_stage.values()):
            self._runtime.packets += batch.count
            return process(batch)
        import numpy as np

        from dataplane.ports.columns import descriptor_array

        times = descriptor_array(batch)["time"].clip(None, LATEST_TIME) + batch.time_shift
        times, done = np.maximum.accumulate(times.clip(self._engine.now, LATEST_TIME)), 0
        while done < batch.count:
            self._tick_until(int(times[done]))
            counting = {n: most for n, c in self._by_stage.items() if (most := c.packets_per_tick)}
            due = min(self._due_times().values(), default=LATEST_TIME + 1)
            stop = done + min(counting.values(), default=batch.count)
            stop = min(stop, int(times.searchsorted(due)))
            process(batch.part(done, stop))
            self._runtime.packets, done = self._runtime.packets + stop - done, stop
            for name in counting:
                self._tick(name, int(times[done - 1]))

    def tick(self, now: int, *, is_woken: bool) -> float | None:
        """In real time. Return the seconds until the next is due."""
        due = self._due_times()
        for name in self._by_stage:
            if is_woken or due.get(name, now + 1) <= now:
                self._tick(name, now)
        return min(((due - now) / SECOND for due in self._due_times().values()), default=None)

    def guarded(self, receive: Callable[[Any], object]) -> Callable[[Any], object]:
        """A subscriber of the controller that is starting. If it fails, its records wait."""
        controller = self._starting

        def guarded_receive(records: Any) -> object:
            result: object = False
            with self._survived(controller, passing=(LateenError,)):
                result = receive(records)
            self._mirror()
            return result

        return guarded_receive

    def statuses(self) -> dict[str, dict[str, Any]]:
        """By stage."""
        found = {}
        for name, controller in self._by_stage.items():
            with self._survived(controller):
                found[name] = json.loads(json.dumps(dict(controller.status()), allow_nan=False))
        return found

    def metrics(self) -> list[Metric]:
        """Samples with one name and the same labels are added together."""
        totals: dict[Any, float] = defaultdict(float)
        for controller in self._by_stage.values():
            with self._survived(controller):
                for name, text, value, labels in controller.metrics():
                    if not _suits_prometheus(name, *labels):
                        raise LateenError(
                            f"Prometheus cannot take the metric {name!r} or its labels"
                        )
                    if len(totals) == MAX_METRICS:
                        raise LateenError(f"a deployment has at most {MAX_METRICS:,} metrics")
                    pairs = tuple(sorted(zip(labels, map(str, labels.values()), strict=True)))
                    totals[name, str(text), pairs] += float(value)
        return [Metric(name, text, n, dict(pairs)) for (name, text, pairs), n in totals.items()]

    def report(self) -> Report:
        return {
            f"{name}: {title}" if name else title: rows
            for name, controller in self._by_stage.items()
            for title, rows in report_of(controller).items()
        }

    def call(self, command: str, arguments: dict[str, Any]) -> str:
        """Return the result as JSON."""
        commands = {
            f"{name}.{key}".lstrip("."): (controller, key)
            for name, controller in self._by_stage.items()
            for key in dir(type(controller))
            if getattr(getattr(type(controller), key), "is_command", False)
        }
        wanted = key_spelling(command)
        found = [name for name in commands if f".{name.lower()}".endswith(f".{wanted}")]
        if len(found) != 1:
            hint = f"Write {' or '.join(found)}." if found else did_you_mean(wanted, commands)
            raise UnsupportedError(f"its controller has no command `{command[:80]}`. {hint}")
        controller, key = commands[found[0]]
        try:
            with users_code(type(controller), passing=(ValidationError, LateenError)):
                method = validate_call(getattr(controller, key))
                return json.dumps(method(**arguments), default=str)
        except ValidationError as error:
            raise LateenError(describe_error(error, "the argument ")) from None

    def _due_times(self) -> dict[str, int]:
        """Ticks fall on whole multiples of the interval."""
        return {
            name: self._ticked[name] // (step := _step_of(controller)) * step + step
            for name, controller in self._by_stage.items()
            if controller.interval
        }

    def _tick_until(self, time: int) -> None:
        """Of the ticks in a silence, the first and the last. A replay has none before its start."""
        ticks = set()
        for name, due in self._due_times().items():
            if due <= time:
                ticks.add((time - time % _step_of(self._by_stage[name]), name))
                ticks |= {(due, name)} if self._engine.now else set()
        for when, name in sorted(ticks):
            self._engine.advance(when)
            self._tick(name, when)

    def _tick(self, name: str, now: int) -> None:
        self._ticked[name] = now
        with self._survived(self._by_stage[name]):
            self._by_stage[name].tick(now)
        self._mirror()

    def _mirror(self) -> None:
        if self._engine.tier:
            self._engine.tier.mirror()

    @contextmanager
    def _survived(
        self, controller: Controller[Any], passing: tuple[type[Exception], ...] = ()
    ) -> Iterator[None]:
        try:
            with users_code(type(controller), passing=passing):
                yield
        except LateenError as error:
            if not self._runtime.is_deployed:
                raise
            if str(error) != self._problem:
                self._problem = str(error)
                self._runtime.emit("controller_failed", f"its controller failed: {error}", True)


@lru_cache(maxsize=1024)
def _suits_prometheus(name: str, *labels: str) -> bool:
    return all(map(_METRIC_NAME.fullmatch, (name, *labels))) and "deployment" not in labels


def _step_of(controller: Controller[Any]) -> int:
    """In nanoseconds, and at least a millisecond."""
    return max(round((controller.interval or 0) * SECOND), SECOND // 1000)
