"""Workers import these by name."""

import os
import signal

from torch import distributed, nn


class Undropped(nn.Module):
    def __init__(self, features, classes):
        super().__init__()
        self.first, self.second, self.epoch = nn.Linear(features, 16), nn.Linear(16, classes), 0

    def forward(self, rows, shard):
        self.epoch += 1
        return self.second(shard.aggregate(self.first(shard.aggregate(rows)).relu()))


class Dying(Undropped):
    def forward(self, rows, shard):
        if (self.epoch, distributed.get_rank()) == (3, 1):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().forward(rows, shard)


class Fickle(Undropped):
    def forward(self, rows, shard):
        scores = super().forward(rows, shard)
        return shard.aggregate(scores) if self.epoch == 3 else scores
