"""Learning what benign windows look like."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lateen import SECOND, LateenError
from nf.nids.features import HORIZON, OF_FLOWS, WINDOW, Window
from nf.nids.forest import Forest, Matrix
from nf.nids.model import (
    FEATURES,
    Baseline,
    Model,
    Stage,
    TrainedDetector,
    excess,
    with_odd_flows,
)
from nf.nids.sampler import Snapshot

LEAST_SECONDS, FEWEST_FLOWS = 60, 10
DEFAULT_FALSE_ALARMS = 0.001
#: The threshold is set as if there had been this many times the traffic.
_HEADROOM = 2
#: A count is ordinary up to this quantile of training's, or up to its entry here.
_ORDINARY = 0.99
_LOWEST_FLOORS = {
    "new flows' sources": 2,
    "unanswered flows in 10 s": 3,
    "unanswered sources in 10 s": 2,
    "unsolicited SYN-ACKs in 10 s": 1,
    "packets that a client served in 10 s": 0.25,
}
_LOWEST_FLOOR = 4
#: Very quiet traffic would give a threshold that a few retries pass.
_LOWEST_THRESHOLD = 0.4
#: Above one sweep of a /24.
_LOWEST_SPREAD = 300
_TREES, _SAMPLES = 100, 1024
#: The share of the counts that are raised, and the most doublings by which they are.
_SCATTERED, _REACH = 0.01, 8
_ODD_SHARE, _USUALLY_ANSWERED = 0.01, 0.2
_LEAST_DEVIATION = 0.25
_MOST_ROWS = 1 << 22

Fit = Callable[[Matrix], Forest | Baseline]


class TrainingSet:
    """The looks at benign traffic. Past a limit, it keeps an even sample of the windows."""

    def __init__(self) -> None:
        #: The snapshots of each window.
        self.windows: list[list[Window]] = []
        self.count = self.seconds = 0
        self._current: list[Window] = []
        self._step, self._rows, self._last_start = 1, 0, 0

    def see(self, snapshot: Snapshot) -> None:
        self._current.append(snapshot.window)
        if not snapshot.is_final:
            return
        # A longer silence teaches nothing, and may lie between two captures.
        gap = snapshot.start - self._last_start
        self.seconds += (gap if self.count and gap <= HORIZON else WINDOW) // SECOND
        if self.count % self._step == 0:
            self.windows.append(self._current)
            self._rows += _rows_in(self._current)
        self._current, self._last_start, self.count = [], snapshot.start, self.count + 1
        if self._rows > _MOST_ROWS:
            self.windows, self._step = self.windows[::2], 2 * self._step
            self._rows = sum(map(_rows_in, self.windows))


def train(
    training_set: TrainingSet, false_alarms: float = DEFAULT_FALSE_ALARMS, seed: int = 0
) -> Model:
    if training_set.seconds < LEAST_SECONDS:
        raise LateenError(
            f"this is {training_set.seconds} s of traffic, and training needs a minute or more. "
            "Give a longer capture, or several."
        )
    flows = np.concatenate([snapshots[-1].flows for snapshots in training_set.windows])
    if len(flows) < FEWEST_FLOWS:
        raise LateenError(
            f"this traffic has {len(flows)} unicast IP flows, and training needs {FEWEST_FLOWS}"
        )
    learn = partial(_detector, training_set, np.log1p(flows), false_alarms)
    return Model(
        windows=training_set.count,
        false_alarms=false_alarms,
        forest=learn(partial(_forest, seed=seed), partial(_forest_with_scatter, seed=seed)),
        baseline=learn(_baseline, _baseline),
    )


def doubts(training_set: TrainingSet) -> list[str]:
    """A model of traffic that nobody answered takes floods for normal."""
    column = OF_FLOWS.index("Total Bwd packets")
    replies = np.concatenate([snapshots[-1].flows[:, column] for snapshots in training_set.windows])
    if (share := np.mean(replies > 0)) >= _USUALLY_ANSWERED:
        return []
    return [
        f"only {share:.0%} of these flows got an answer. If this traffic has an attack in it, or "
        "lacks one direction, the model will miss floods."
    ]


def _detector(
    training_set: TrainingSet,
    flows: Matrix,
    false_alarms: float,
    fit_flows: Fit,
    fit_destinations: Fit,
) -> TrainedDetector:
    scorer = fit_flows(flows)
    first = Stage(scorer=scorer, threshold=np.quantile(scorer.scores(flows), 1 - _ODD_SHARE))
    windows = [
        np.concatenate([with_odd_flows(snapshot, first) for snapshot in snapshots])
        for snapshots in training_set.windows
    ]
    counts = np.concatenate(windows)
    lowest = [_LOWEST_FLOORS.get(feature, _LOWEST_FLOOR) for feature in FEATURES]
    floors = np.maximum(np.quantile(counts, _ORDINARY, 0), lowest)
    scorer = fit_destinations(excess(counts, floors))
    worst = np.zeros(len(windows))
    owners = np.repeat(np.arange(len(windows)), list(map(len, windows)))
    np.maximum.at(worst, owners, scorer.scores(excess(_HEADROOM * counts, floors)))
    threshold = np.quantile(worst, 1 - false_alarms, method="higher")
    spread = [max(s.blocks.max(initial=0) for s in each) for each in training_set.windows]
    most_spread = _HEADROOM * float(np.quantile(spread, 1 - false_alarms, method="higher"))
    return TrainedDetector(
        flows=first,
        destinations=Stage(scorer=scorer, threshold=max(threshold, _LOWEST_THRESHOLD)),
        floors=floors.tolist(),
        peaks=counts.max(0).astype(float).round(1).tolist(),
        spread_threshold=max(most_spread, _LOWEST_SPREAD),
        spread_peak=round(float(max(spread)), 1),
    )


def _baseline(rows: Matrix) -> Baseline:
    deviations = np.maximum(rows.std(0), _LEAST_DEVIATION)
    return Baseline(means=rows.mean(0).tolist(), deviations=deviations.tolist())


def _forest(rows: Matrix, seed: int, samples: int = 256) -> Forest:
    from sklearn.ensemble import IsolationForest

    forest = IsolationForest(n_estimators=_TREES, max_samples=min(samples, len(rows)))
    return Forest.of(forest.set_params(random_state=seed).fit(rows))


def _forest_with_scatter(rows: Matrix, seed: int) -> Forest:
    """A forest never splits on a feature that is constant, or beyond the values that it has seen.

    So it would score a flood as it does the busiest benign row, without a few rows far out.
    """
    random = np.random.default_rng(seed)
    rows = rows[random.integers(len(rows), size=32 * _SAMPLES)]
    is_raised = random.random(rows.shape) < _SCATTERED
    rows += is_raised * random.uniform(0, _REACH, rows.shape)
    return _forest(rows, seed, _SAMPLES)


def _rows_in(snapshots: list[Window]) -> int:
    return sum(len(snapshot.destinations) + len(snapshot.flows) + 16 for snapshot in snapshots)
