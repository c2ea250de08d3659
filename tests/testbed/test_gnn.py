"""Distributed training."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from dataplane import LateenError
from testbed import gnn
from testbed.bench.gnn.generating import generated
from testbed.gnn.jobs import BuiltIn
from testbed.gnn.partitions import owners_of
from tests.support.gnn_models import Dying, Fickle, Undropped
from tests.support.outside import ROOT, SHARED, lateen_error, lateen_json, need


def small_graph():
    """With one-way edges, repeats, loops and nodes that have no edge."""
    graph = generated(600, 3000)
    graph.edge_index = graph.edge_index[:, :2400]
    return graph


@pytest.fixture
def saved(tmp_path):
    def save(**changes):
        arrays = vars(small_graph()) | changes
        np.savez(tmp_path / "g.npz", **{k: v for k, v in arrays.items() if v is not None})
        return tmp_path / "g.npz"

    return save


def train(model=None, graph=None, **options):
    return gnn.train(graph or small_graph(), model, gnn.Options(**{"epochs": 12} | options))


def test_exact_matches_plain_torch():
    graph = small_graph()
    edges = torch.zeros(600, 600).index_put_(
        tuple(torch.tensor(graph.edge_index[::-1].copy())), torch.ones(2400), accumulate=True
    )
    scales = edges.fill_diagonal_(1).sum(dim=1) ** -0.5
    edges = scales[:, None] * edges * scales
    torch.manual_seed(0)
    model, losses = Undropped(32, graph.classes), []
    optimiser = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4)
    x, y, mask = map(torch.tensor, (graph.x, graph.y, graph.train_mask))
    for _ in range(12):
        optimiser.zero_grad()
        scores = model.second(edges @ model.first(edges @ x).relu())
        (loss := torch.nn.functional.cross_entropy(scores[mask], y[mask])).backward()
        optimiser.step()
        losses.append(loss.item())
    result = train(Undropped, workers=3, exchange="exact")
    assert result.losses == pytest.approx(losses, rel=1e-4)
    assert result.weights["first.weight"] == pytest.approx(model.first.weight.detach(), abs=1e-3)


@pytest.mark.parametrize("model", [BuiltIn(), BuiltIn(model="sage", layers=3)], ids=repr)
def test_exact_matches_one_worker(model):
    one, three = (train(model, workers=count, exchange="exact") for count in (1, 3))
    assert three.losses == pytest.approx(one.losses, rel=1e-4)
    assert (three.test_accuracy, one.bytes_sent) == (one.test_accuracy, 0)


def test_bytes_are_counted_both_ways():
    graph = small_graph()
    (sources, targets), owners = graph.edge_index, owners_of(graph, 2)
    boundary = len(set(sources[owners[sources] != owners[targets]]))
    embeddings = boundary * 64 * 4 * (2 * 12 + 1)
    assert 0 < train(exchange="exact").bytes_sent - embeddings < 400


@pytest.mark.parametrize("exchange", ["sample", "stale", "predict"])
def test_with_the_whole_share_every_exchange_is_exact(exchange):
    result = train(BuiltIn(layers=3), exchange=exchange, share=1, audit=True)
    assert result.embedding_error == 0
    assert result.losses == pytest.approx(train(BuiltIn(layers=3), exchange="exact").losses)


def test_predict_errs_less_than_stale_with_no_more_bytes():
    predicted = train(epochs=60, audit=True, exchange="predict")
    stale = train(epochs=60, audit=True, exchange="stale", share=0.28)
    assert predicted.bytes_sent <= stale.bytes_sent
    assert 0 < predicted.embedding_error < 0.7 * stale.embedding_error


def test_workers_may_have_no_boundary_and_nothing_to_train_on():
    everyone, first = np.ones(4, bool), np.arange(4) == 0
    graph = gnn.Graph(np.zeros((2, 0)), np.eye(4), np.arange(4), first, ~everyone, first)
    result = train(graph=graph, workers=3, epochs=40, exchange="predict")
    assert (result.test_accuracy, result.val_accuracy) == (1, None)


def test_the_predictors_options_choose_it():
    given = {}, {"history": 1 << 20}, {"staleness": 4, "exchange": "exact"}
    assert [gnn.Options(**each).exchange for each in given] == ["stale", "predict", "exact"]


def test_a_lost_worker_ends_the_run():
    with pytest.raises(LateenError, match="worker 1 was lost: it got the signal SIGKILL"):
        train(Dying, exchange="exact")


def test_a_model_must_aggregate_alike():
    with pytest.raises(LateenError, match="alike in every epoch"):
        train(Fickle, exchange="exact")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"y": None}, "lacks `y`"),
        ({"edge_index": np.array([[0], [600]])}, "`edge_index` names node 600"),
        ({"edge_index": np.array([[-1], [0]])}, "`edge_index` names node -1"),
        ({"edge_index": np.zeros((5, 2), int)}, "`edge_index` needs two rows"),
        ({"edge_index": np.full((2, 5), 0.5)}, "`edge_index` needs two rows of whole"),
        ({"x": np.full((600, 2), np.nan)}, "`x` has a NaN"),
        ({"x": np.array([{}] * 600)}, "`x` is damaged, or is not an array of numbers"),
        ({"y": np.zeros(599)}, "`y` needs"),
        ({"y": np.full(600, -1)}, "`y` has the class -1"),
        ({"train_mask": np.arange(600)}, "`train_mask` needs true or false"),
        ({"test_mask": np.zeros(600)}, "`test_mask` has no node"),
    ],
)
def test_a_malformed_graph_is_refused_by_name(saved, changes, words):
    with pytest.raises(LateenError, match=re.escape("g.npz: ") + ".*" + words):
        gnn.Graph.read(saved(**changes))


def test_the_command_names_a_mistake(saved):
    assert "not an .npz" in lateen_error("gnn", "train", ROOT / "README.md")
    assert "predict" in lateen_error("gnn", "train", saved(), "--exchange", "perdict")


def test_cora():
    need((cora := SHARED / "graphs/cora.npz").exists(), cora)
    result = lateen_json("gnn", "train", cora, "--epochs", 50, "--exchange", "PREDICT")
    assert result["test_accuracy"] > 0.78 and result["bytes_sent"] > 0


def test_a_users_model_trains_under_torchrun(saved):
    torchrun = [Path(sys.executable).with_name("torchrun"), "--standalone", "--nproc-per-node=2"]
    command = [*torchrun, "--local-addr=127.0.0.1", ROOT / "examples/gnn_model.py", saved()]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    shown = subprocess.check_output(command, text=True, timeout=200, env=environment)
    first, second = re.findall(r"accuracy \S+ [1-9]\d* bytes", shown)
    assert first == second
