"""For one channel: which rows must really be sent next epoch, and guesses for the rest."""

import numpy as np

from controlplane.prediction.history import History
from controlplane.prediction.layout import Channel
from controlplane.residency.benefit import Benefit
from controlplane.residency.manager import TableManager
from controlplane.residency.policies import lowest


class Forecast:
    def __init__(self, channel: Channel, share: float, staleness: int, budget: int) -> None:
        self.channel, self._share, self._staleness = channel, share, staleness
        self.history = History(len(channel.values), channel.values.shape[1], budget)
        self.manager = TableManager(self.history, Benefit(self.history))
        self._epoch = 0

    def advance(self) -> None:
        """The channel's wanted rows have their real values."""
        (values, _, wanted), history = self.channel, self.history
        self._epoch += 1
        # A row without a trend is credited with what the average one saves.
        would_serve = self._epoch == 1 or self._epoch * self._share % 1 >= self._share
        history.served[:] = np.where(history.known < 2, would_serve, ~wanted)
        self.manager.review()
        history.learn(values, np.flatnonzero(wanted), self._epoch)
        self._choose(self._epoch + 1)
        history.extrapolate(values, np.flatnonzero(~wanted), self._epoch + 1)

    def _choose(self, epoch: int) -> None:
        """Those that cannot or may not be guessed; and then, up to the share, the most harmful."""
        (_, weights, wanted), history = self.channel, self.history
        has_trend, is_overdue = history.known >= 2, epoch - history.latest > self._staleness
        wanted[:] = ~has_trend | is_overdue
        room = int(self._share * has_trend.sum()) - int((has_trend & is_overdue).sum())
        # With the whole weight, rows with few edges would be sent only when they are overdue.
        harm = np.sqrt(weights) * history.bend * history.spans(epoch)
        others = np.flatnonzero(~wanted)
        wanted[others[lowest(-harm[others], max(room, 0))]] = True
