"""GCN and GraphSAGE. Dropout follows the last exchange, since noise has no trend to predict."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from testbed.gnn.shard import Shard


class Gcn(nn.Module):
    def __init__(self, features: int, classes: int, hidden: int = 64, layers: int = 2) -> None:
        super().__init__()
        widths = pairwise([features, *[hidden] * (layers - 1), classes])
        self.linears = nn.ModuleList(self.linear(*each) for each in widths)

    def forward(self, rows: Tensor, shard: Shard) -> Tensor:
        for linear in self.linears[:-1]:
            rows = linear(self.gather(rows, shard)).relu()
        return self.linears[-1](shard.dropout(self.gather(rows, shard)))

    def linear(self, width: int, outputs: int) -> nn.Module:
        return nn.Linear(width, outputs)

    def gather(self, rows: Tensor, shard: Shard) -> Tensor:
        return shard.aggregate(rows, "symmetric")


class Sage(Gcn):
    def linear(self, width: int, outputs: int) -> nn.Module:
        return nn.Linear(2 * width, outputs)

    def gather(self, rows: Tensor, shard: Shard) -> Tensor:
        return torch.cat([rows, shard.aggregate(rows, "mean")], dim=1)
