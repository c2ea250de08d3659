"""The four ways of filling a halo. One object serves one layer."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from controlplane.prediction.layout import Channel
from testbed.gnn.options import Options
from testbed.gnn.partitions import Part
from testbed.gnn.wire import Wire

#: By peer: some of the rows that cross to or from it, or all of them.
Choice = dict[int, Tensor | slice]
ALL = slice(None)


class Exchange:
    """`exact`. In the others, a row that is not sent keeps its value, and its gradient."""

    def __init__(self, part: Part, wire: Wire, options: Options, width: int) -> None:
        self._part, self._wire, self._options, self._width = part, wire, options, width
        self._exports = {peer: torch.from_numpy(rows).long() for peer, rows in part.exports.items()}
        self._returned = {p: torch.zeros(len(rows), width) for p, rows in self._exports.items()}
        self.halo = torch.zeros(len(part.halo), width)
        self._giving: Choice = dict.fromkeys(part.exports, ALL)
        self._taking: Choice = dict.fromkeys(part.imports, ALL)
        #: Whether this epoch's halo is the last one's.
        self.is_idle = False

    def choose(self, epoch: int) -> None:
        """Between epochs: what crosses in this next one."""

    def release(self) -> None:
        """The halo has been used."""

    def send(self, own: Tensor, *, counted: bool = True) -> None:
        sends = {p: _rows_of(own, self._exports[p][rows]) for p, rows in self._giving.items()}
        self._arriving = {
            p: self._room(self._imported(self.halo, p), r) for p, r in self._taking.items()
        }
        self._transfers = self._wire.start(sends, self._arriving, counted=counted)

    def receive(self) -> Tensor:
        self._wire.finish(self._transfers)
        for peer, rows in self._taking.items():
            _put(self._imported(self.halo, peer), rows, self._arriving[peer])
        return self.halo

    def send_back(self, gradient: Tensor) -> None:
        """The halo's. Only the rows that were sent get theirs."""
        sends = {p: _rows_of(self._imported(gradient, p), rows) for p, rows in self._taking.items()}
        self._arriving = {p: self._room(self._returned[p], r) for p, r in self._giving.items()}
        self._transfers = self._wire.start(sends, self._arriving)

    def add_returned(self, gradient: Tensor) -> None:
        self._wire.finish(self._transfers)
        for peer, rows in self._giving.items():
            _put(self._returned[peer], rows, self._arriving[peer])
        for peer, returned in self._returned.items():
            gradient.index_add_(
                0, self._exports[peer].to(gradient.device), returned.to(gradient.device)
            )

    def _imported(self, rows: Tensor, peer: int) -> Tensor:
        return rows[self._part.imports[peer]]

    def _room(self, whole: Tensor, rows: Tensor | slice) -> Tensor:
        return whole if isinstance(rows, slice) else torch.empty(len(rows), self._width)


class Stale(Exchange):
    """As SANCUS with a fixed staleness: all rows cross every few epochs, and none in between."""

    def choose(self, epoch: int) -> None:
        self.is_idle = int(epoch * self._options.share) == int((epoch - 1) * self._options.share)
        self._giving = self._taking = {} if self.is_idle else dict.fromkeys(self._exports, ALL)


class Sample(Exchange):
    """As BNS-GCN: a random share of the rows crosses, scaled up, and the rest count as zero."""

    _scale = 1.0

    def choose(self, epoch: int) -> None:
        def drawn(giver: int, taker: int, count: int) -> Tensor:
            chance = np.random.default_rng([self._options.seed, epoch, giver, taker])
            return torch.from_numpy(np.flatnonzero(chance.random(count) < self._options.share))

        rank, self._scale = self._wire.rank, 1 / self._options.share
        self._giving = {p: drawn(rank, p, len(rows)) for p, rows in self._exports.items()}
        self._taking = {p: drawn(p, rank, s.stop - s.start) for p, s in self._part.imports.items()}
        for rows in (self.halo, *self._returned.values()):
            rows.zero_()

    def send(self, own: Tensor, *, counted: bool = True) -> None:
        super().send(own * self._scale, counted=counted)

    def add_returned(self, gradient: Tensor) -> None:
        super().add_returned(returned := torch.zeros_like(gradient))
        gradient.add_(returned, alpha=self._scale)


class Predict(Exchange):
    """The predictor says which rows to ask for, and has filled in the rest."""

    _channel: Channel | None = None
    #: The peers' requests, while they cross.
    _asking: tuple[list[Any], dict[int, Tensor]] | None = None

    def move_to(self, channel: Channel, weights: Tensor, hand_over: Callable[[], None]) -> None:
        """After the first epoch, in which all rows cross."""
        channel.values[:], channel.weights[:], channel.wanted[:] = (
            self.halo.numpy(),
            weights.numpy(),
            True,
        )
        self._channel, self.halo, self._hand_over = (
            channel,
            torch.from_numpy(channel.values),
            hand_over,
        )
        hand_over()

    def release(self) -> None:
        if self._channel:
            self._hand_over()

    def choose(self, epoch: int) -> None:
        assert self._channel
        wanted = {peer: self._channel.wanted[rows] for peer, rows in self._part.imports.items()}
        requests = {peer: torch.from_numpy(np.packbits(bits)) for peer, bits in wanted.items()}
        asked = {
            p: torch.empty(-(-len(r) // 8), dtype=torch.uint8) for p, r in self._exports.items()
        }
        self._asking = self._wire.start(requests, asked), asked
        self._taking = {peer: torch.from_numpy(np.flatnonzero(b)) for peer, b in wanted.items()}

    def send(self, own: Tensor, *, counted: bool = True) -> None:
        if self._asking:
            (transfers, asked), self._asking = self._asking, None
            self._wire.finish(transfers)
            bits = {peer: np.unpackbits(packed.numpy()) for peer, packed in asked.items()}
            self._giving = {p: torch.from_numpy(np.flatnonzero(b)) for p, b in bits.items()}
        super().send(own, counted=counted)


def _rows_of(whole: Tensor, rows: Tensor | slice) -> Tensor:
    # Several times as quick as indexing.
    return (
        whole if isinstance(rows, slice) else whole.index_select(0, rows.to(whole.device))
    ).cpu()


def _put(whole: Tensor, rows: Tensor | slice, arrived: Tensor) -> None:
    if not isinstance(rows, slice):
        whole.index_copy_(0, rows, arrived)


KINDS = {"exact": Exchange, "sample": Sample, "stale": Stale, "predict": Predict}
