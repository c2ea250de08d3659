"""The predictor: its error, its staleness, its budget, and its life in the daemon."""

import os
import signal
import urllib.request

import numpy as np
import pytest

from controlplane.api import control_pb2 as pb
from controlplane.prediction.forecast import Forecast
from controlplane.prediction.layout import Channel
from controlplane.prediction.link import Link
from dataplane import LateenError
from tests.support.daemons import eventually, free_port, history, refused, running_daemon
from tests.support.outside import lateen_json

ROWS, WIDTH = 200, 8


def follow(truth, share=0.25, staleness=8, budget=1 << 30, weights=None):
    """For each epoch: the rows that were sent, and the length of each row's error."""
    weights = np.ones(ROWS, np.float32) if weights is None else weights
    channel = Channel(np.zeros((ROWS, WIDTH), np.float32), weights, np.ones(ROWS, bool))
    forecast, sent, errors = Forecast(channel, share, staleness, budget), [], []
    for values in truth:
        channel.values[channel.wanted] = values[channel.wanted]
        sent.append(channel.wanted.copy())
        errors.append(np.linalg.norm(channel.values - values, axis=1))
        forecast.advance()
        assert len(forecast.history) * 8 * WIDTH <= budget
    return np.array(sent), np.array(errors)


def bending(bend, seed=0, epochs=60, steadily=False):
    """Paths whose every second difference has the length `bend`."""
    chance = np.random.default_rng(seed)
    turns = chance.normal(size=(1 if steadily else epochs, ROWS, WIDTH)).repeat(
        epochs if steadily else 1, axis=0
    )
    turns *= bend / np.linalg.norm(turns, axis=2, keepdims=True)
    return (turns.cumsum(axis=0) + chance.normal(size=(ROWS, WIDTH))).cumsum(axis=0)


def test_a_straight_line_is_predicted_exactly():
    sent, errors = follow(bending(0))
    assert errors.max() < 1e-3
    assert sent[10:].mean() == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("steadily", [False, True])
@pytest.mark.parametrize(("share", "staleness"), [(0.25, 8), (0.01, 3), (0, 12), (0.5, 0)])
def test_the_error_and_the_staleness_are_bounded(share, staleness, steadily):
    sent, errors = follow(bending(0.1, staleness, steadily=steadily), share, staleness)
    for row in range(ROWS):
        for epoch in np.flatnonzero(~sent[:, row]):
            earlier, latest = np.flatnonzero(sent[:epoch, row])[-2:]
            assert epoch - latest <= staleness
            bound = 0.1 * (epoch - latest) * (epoch - earlier) / 2
            assert errors[epoch, row] <= bound + 1e-3
            # A parabola reaches it.
            assert not steadily or errors[epoch, row] == pytest.approx(bound, abs=1e-3)
    assert errors.max() <= 0.1 * staleness * (2 * staleness + 1) / 2 + 1e-3


def test_rows_that_bend_or_weigh_more_are_sent_more():
    truth, weights = bending(0.01), np.ones(ROWS, np.float32)
    truth[:, :20], weights[20:40] = bending(1)[:, :20], 100
    sent = follow(truth, weights=weights)[0][10:]
    assert min(sent[:, :20].mean(), sent[:, 20:40].mean()) > 2 * sent[:, 40:].mean()


@pytest.mark.parametrize("room", [0, 50])
def test_rows_beyond_the_budget_are_always_sent(room):
    sent, errors = follow(bending(0), budget=room * 8 * WIDTH)
    assert errors.max() < 1e-3
    assert sent[10:].mean() == pytest.approx(1 - 0.75 * room / ROWS, abs=0.02)


def test_a_predictor_is_deployed_observed_and_lost():
    spec = pb.PredictorSpec(share=0.25, staleness=8, history_bytes=1 << 20)
    spec.channels.add(rows=ROWS, width=WIDTH)
    with running_daemon("--metrics", f"127.0.0.1:{(port := free_port())}") as daemon:
        link = Link(daemon.address, "first", spec)
        (channel,) = link.channels
        channel.wanted[:] = True
        for epoch in range(5):
            channel.values[channel.wanted] = epoch
            link.hand_over(0)
            link.take_back()
        assert (channel.values[~channel.wanted] == 5).all()
        (shown,) = lateen_json("status", "--address", daemon.address)["predictors"]
        assert (shown["received_rows"], shown["predicted_rows"]) == (550, 450)
        metrics = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
        assert 'source="predicted"} 450' in metrics
        with refused("ALREADY_EXISTS"):
            Link(daemon.address, "first", spec)
        Link(daemon.address, "second", spec).close()
        os.kill(shown["pid"], signal.SIGKILL)
        with pytest.raises(LateenError, match="the predictor `first` was lost"):
            link.hand_over(0)
            link.take_back()
        eventually(lambda: not daemon.client.predictors())
        assert len(history(daemon.client, "failed")) == len(history(daemon.client, "removed")) == 1
        spec.channels.add(rows=1 << 30, width=1 << 16)
        with refused("RESOURCE_EXHAUSTED"):
            Link(daemon.address, "vast", spec)
