"""`bench detector`: the scorer beside scikit-learn's, and what a remote detector adds."""

import importlib.util
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from dataplane import LateenError
from nf.nids import Nids
from nf.nids.detectors import Detector, detector_for
from nf.nids.features import OF_FLOWS, Window
from nf.nids.forest import Forest
from nf.nids.training import train
from testbed.bench.commands import LATEEN
from testbed.bench.rows import Row
from testbed.kafka import cluster
from testbed.lab.namespaces import start
from testbed.training import QUIET_MINUTE, training_set_of

#: Rows at once: a quiet window's, the fullest window's, and many.
BATCHES = (16, 4096, 100_000)
WINDOWS = 1000
#: Milliseconds, as the published system that `nids` follows reports them, from its own machine.
PUBLISHED = {"gRPC": 2, "Kafka": 27}


def run(quick: bool) -> Iterator[Row]:
    yield from _scoring(BATCHES[:1] if quick else BATCHES, 1 if quick else 15)
    yield from _transports(5 if quick else WINDOWS, with_kafka=not quick)


def _scoring(batches: tuple[int, ...], rounds: int) -> Iterator[Row]:
    from sklearn.ensemble import IsolationForest

    rows = np.random.default_rng(1).lognormal(size=(max(BATCHES), len(OF_FLOWS))).astype("f4")
    fitted = IsolationForest(random_state=1).fit(rows)
    forest = Forest.of(fitted)
    for count in batches:
        calls = partial(forest.scores, rows[:count]), partial(fitted.score_samples, rows[:count])
        if not np.allclose(calls[0](), -calls[1](), rtol=0, atol=1e-9):
            raise AssertionError("the scores differ")
        ours, peer = _median_milliseconds(calls, rounds)
        yield Row(f"scoring {count:,} rows", ours, peer, "scikit-learn", "ms", lower_is_better=True)


def _transports(count: int, *, with_kafka: bool) -> Iterator[Row]:
    """The detector is another process, and the Kafka cluster is librdkafka's own."""
    training_set = training_set_of([QUIET_MINUTE.batches()])[0]
    model, window = train(training_set), training_set.windows[len(training_set.windows) // 2][-1]
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lateen-")))
        (file := folder / "model.json").write_bytes(model.encoded())
        addresses = {"gRPC": f"unix:{folder}/detector.sock"}
        if with_kafka and importlib.util.find_spec("confluent_kafka"):
            addresses["Kafka"] = cleanup.enter_context(cluster())
        for name, address in addresses.items():
            with ExitStack() as own:
                command = [*LATEEN, "nids", "serve", file, "--listen", address]
                start(command, own, stderr=subprocess.DEVNULL)
                detectors = detector_for(Nids.Config(detector=address)), model.forest
                _await(detectors[0], window)
                far, near = _median_milliseconds(
                    [partial(j.detect, window) for j in detectors], count
                )
            case, note = (
                f"what {name} adds to a window",
                f"it takes {near:.2f} ms in process",
            )
            yield Row(case, far - near, PUBLISHED[name], "published", "ms", True, note=note)


def _await(detect: Detector, window: Window) -> None:
    deadline = time.monotonic() + 60
    while True:
        try:
            detect.detect(window)
        except LateenError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
        else:
            return


def _median_milliseconds(calls: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """The calls take turns."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, own in zip(calls, times, strict=True):
            started = time.perf_counter()
            call()
            own.append(1000 * (time.perf_counter() - started))
    return list(map(statistics.median, times))
