"""A model of one's own, in the manner of GIN. Run it with python or with torchrun."""

import sys

from torch import Tensor, nn

from lateen import gnn
from lateen.gnn import Shard


class Gin(nn.Module):
    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(features, 32), nn.Linear(32, classes)

    def forward(self, rows: Tensor, shard: Shard) -> Tensor:
        rows = self.first(rows + shard.aggregate(rows, "sum")).relu()
        return self.second(shard.dropout(rows + shard.aggregate(rows, "sum")))


if __name__ == "__main__":
    result = gnn.train(sys.argv[1], Gin, gnn.Options(epochs=50, exchange="predict"))
    print(f"accuracy {result.test_accuracy:.3f}, {result.bytes_sent} bytes")
