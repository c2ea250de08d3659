"""What a model sees of the graph."""

import os
from functools import partial

import torch
from torch import Tensor

from controlplane.api import control_pb2 as pb
from controlplane.prediction.link import Link
from dataplane import LateenError
from testbed.gnn import exchanges
from testbed.gnn.aggregation import Aggregation, Edges, Layer
from testbed.gnn.graphs import Graph
from testbed.gnn.options import Options
from testbed.gnn.partitions import Part
from testbed.gnn.wire import Wire

#: There are so many patterns of dropout, and each node draws one each time.
_PATTERNS = 4096
_ALIKE = "a model must aggregate alike in every epoch: as often, and as wide"


class Shard:
    """One worker's nodes. A model uses `aggregate` and `dropout`."""

    def __init__(
        self, graph: Graph, part: Part, wire: Wire, options: Options, device: torch.device
    ) -> None:
        self._graph, self._part, self._wire, self._options = graph, part, wire, options
        self.features, self._device = torch.from_numpy(graph.x[part.own]).to(device), device
        self._edges: dict[str, tuple[Edges, Edges]] = {}
        self._feature_sums: dict[str, Tensor] = {}
        self._layers: list[Layer] = []
        self._chance = torch.Generator().manual_seed(options.seed)
        self._patterns: dict[tuple[int, float], Tensor] = {}
        self._link: Link | None = None
        self._epoch = self._calls = 0
        self.is_training = True
        #: With `audit`: the squares of the halos' errors, and of their true values.
        self.squares = [0.0, 0.0]

    def aggregate(self, rows: Tensor, norm: str = "symmetric") -> Tensor:
        """For each node, the `sum` or `mean` of its neighbours' rows; or GCN's `symmetric` sum."""
        if rows.dtype != torch.float32 or rows.ndim != 2 or len(rows) != len(self.features):
            raise LateenError("`aggregate` takes one row of 32-bit floats for each node")
        if norm not in self._edges:
            local, remote = self._part.adjacency(norm)
            self._edges[norm] = Edges(local, self._device), Edges(remote, self._device)
        if rows is self.features:
            return self._sums_of_features(norm)
        if not self.is_training:
            return Layer(*self._edges[norm], self._exchange("exact", rows)).sums(rows)
        if self._epoch == 0:
            self._layers.append(
                Layer(*self._edges[norm], self._exchange(self._options.exchange, rows))
            )
        layers, self._calls = self._layers[self._calls :], self._calls + 1
        if not layers or layers[0].exchange.halo.shape[1] != rows.shape[1]:
            raise LateenError(_ALIKE)
        sums = Aggregation.apply(rows, layers[0])
        if self._options.audit:
            self._audit(rows.detach(), layers[0].exchange.halo)
        layers[0].exchange.release()
        return sums

    def dropout(self, rows: Tensor, share: float = 0.5) -> Tensor:
        """A node's does not depend on which worker has it."""
        if not self.is_training or not share:
            return rows
        if not 0 < share < 1:
            raise LateenError(f"`dropout` takes a share from 0 to below 1, not {share}")
        if (kind := (rows.shape[1], share)) not in self._patterns:
            is_kept = torch.rand(_PATTERNS, rows.shape[1], generator=self._chance) >= share
            self._patterns[kind] = (is_kept / (1 - share)).to(rows.device)
        drawn = torch.randint(_PATTERNS, (len(self._graph.x),), generator=self._chance)
        return rows * self._patterns[kind].index_select(0, drawn[self._part.own].to(rows.device))

    @property
    def predictor_seconds(self) -> float:
        return self._link.cpu_seconds if self._link else 0

    def end_epoch(self, daemon: str) -> None:
        if self._calls != len(self._layers):
            raise LateenError(_ALIKE)
        self._epoch, self._calls = self._epoch + 1, 0
        if (
            self._epoch == 1
            and self._layers
            and isinstance(self._layers[0].exchange, exchanges.Predict)
        ):
            self._deploy_predictor(daemon)
        if self._link:
            self._link.take_back()
        for layer in self._layers if self._epoch < self._options.epochs else ():
            layer.exchange.choose(self._epoch)

    def close(self) -> None:
        if self._link:
            self._link.close()

    def _sums_of_features(self, norm: str) -> Tensor:
        """They never change, and every worker has read them all."""
        if norm not in self._feature_sums:
            local, remote = self._edges[norm]
            halo = torch.from_numpy(self._graph.x[self._part.halo]).to(self._device)
            self._feature_sums[norm] = local.forward @ self.features + remote.forward @ halo
        return self._feature_sums[norm]

    def _exchange(self, kind: str, rows: Tensor) -> exchanges.Exchange:
        kind = kind if self._wire.workers > 1 else "exact"
        return exchanges.KINDS[kind](self._part, self._wire, self._options, rows.shape[1])

    def _audit(self, rows: Tensor, used: Tensor) -> None:
        (exact := self._exchange("exact", rows)).send(rows, counted=False)
        for place, each in enumerate((exact.receive() - used, exact.halo)):
            self.squares[place] += float(each.square().sum())

    def _deploy_predictor(self, daemon: str) -> None:
        options = self._options
        spec = pb.PredictorSpec(
            share=options.share, staleness=options.most_stale, history_bytes=options.history
        )
        for rows, width in (layer.exchange.halo.shape for layer in self._layers):
            spec.channels.add(rows=rows, width=width)
        self._link = link = Link(daemon, f"gnn-{os.getpid()}-{self._wire.rank}", spec)
        for number, (layer, channel) in enumerate(zip(self._layers, link.channels, strict=True)):
            assert isinstance(layer.exchange, exchanges.Predict)
            layer.exchange.move_to(channel, layer.remote.weights(), partial(link.hand_over, number))
