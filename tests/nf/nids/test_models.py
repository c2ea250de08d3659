"""The scorer, training, and the model's file."""

import json
import pickle

import numpy as np
import pytest
from sklearn.ensemble import IsolationForest

from dataplane import LateenError
from dataplane.ports.batch import Batch
from nf.nids.forest import Forest
from nf.nids.model import Model
from nf.nids.training import doubts, train
from testbed.training import training_set_of
from tests.support import floods
from tests.support.outside import capture, lateen_error, lateen_json


@pytest.mark.parametrize(("count", "samples"), [(2, 2), (300, 256), (3000, 2048)])
def test_scores_are_scikit_learns(count, samples):
    random = np.random.default_rng(count)
    rows = random.normal(size=(count, 5)).astype("f4") * [1, 1e6, 1e-6, 0, 3]
    rows[:, 4] = rows[:, 4].round()
    fitted = IsolationForest(n_estimators=20, max_samples=samples, random_state=0).fit(rows)
    # On each side of a limit, where rounding to 32 bits would show.
    limits = fitted.estimators_[0].tree_.threshold.astype("f4")
    edges = np.concatenate([np.nextafter(limits, -np.inf), limits, np.nextafter(limits, np.inf)])
    tried = np.concatenate([rows, -10 * rows, np.repeat(edges[:, None], 5, 1)], dtype="f4")
    stored = Forest.model_validate_json(Forest.of(fitted).model_dump_json())
    assert stored.scores(tried) == pytest.approx(-fitted.score_samples(tried), abs=1e-9)


def training_set(frames):
    return training_set_of([[Batch.of(floods.in_order(frames))]])[0]


def test_the_budget_sets_the_threshold():
    bursts = (floods.visits(1, start=10 * n, rate=10 * n, seed=n) for n in range(1, 9))
    seen = training_set(floods.in_order(floods.visits(90), *bursts))
    strict, lax = (train(seen, share).forest for share in (0, 0.05))
    assert lax.destinations.threshold < strict.destinations.threshold
    alarms = [
        sum(any(map(d.detect, snapshots)) for snapshots in seen.windows) for d in (strict, lax)
    ]
    assert alarms[0] == 0
    assert alarms[1] <= 0.05 * len(seen.windows)


def test_training_on_a_flood_is_doubted():
    assert not doubts(training_set(floods.visits(5)))
    assert "attack" in doubts(training_set(floods.visits(5) + floods.flood(start=1)))[0]


def test_a_minute_is_enough_and_less_is_refused(tmp_path):
    output = tmp_path / "model.json"
    assert "needs a minute" in lateen_error("nids", "train", capture("example.pcap"), "-o", output)
    assert not output.exists()
    assert lateen_json("nids", "train", capture("netflix.pcap"), "-o", output)["warnings"] == []
    replayed = lateen_json("replay", "nids", capture("example.pcap"), "--set", f"model={output}")
    assert (replayed["dropped"], replayed["report"]["alerts"]) == (0, [])


def test_a_model_comes_back_whole_even_from_an_editor():
    content = json.dumps(json.loads(floods.model().encoded()), indent=1).replace("\n", "\r\n")
    assert Model.decode(content.encode("utf-8-sig"), "m").encoded() == floods.model().encoded()


def first_tree(fields):
    return fields["forest"]["flows"]["scorer"]["trees"][0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda fields: fields.update(lateen=3), "has format 3"),
        (lambda fields: fields.update(kind="plan"), "is not a model"),
        (lambda fields: fields["forest"]["floors"].pop(), "damaged"),
        (lambda fields: first_tree(fields)["columns"].__setitem__(0, 99), "damaged"),
        (lambda fields: first_tree(fields).update(columns=[0], limits=[1]), "damaged"),
        (lambda fields: first_tree(fields)["limits"].pop(), "damaged"),
    ],
)
def test_a_model_that_is_wrong_is_refused(change, message):
    change(fields := json.loads(floods.model().encoded()))
    with pytest.raises(LateenError, match=message):
        Model.decode(json.dumps(fields).encode(), "m")


@pytest.mark.parametrize("content", [b"", b'{"lateen": 1, "ki', pickle.dumps({"lateen": 1})])
def test_other_files_are_refused(content):
    with pytest.raises(LateenError, match="is not a model"):
        Model.decode(content, "m")
