"""torch's Adam, as its function. The class would import a compiler, for seconds in each worker."""

import torch
from torch import Tensor
from torch.optim.adam import adam

from testbed.gnn.options import Options

_DEFAULTS = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}


class Adam:
    def __init__(self, parameters: list[Tensor], options: Options) -> None:
        self._parameters, self._options = parameters, options
        self._moments = [[torch.zeros_like(each) for each in parameters] for _ in range(2)]
        self._steps = [torch.zeros((), device=each.device) for each in parameters]

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def step(self) -> None:
        gradients = [each.grad for each in self._parameters]
        adam(
            *(self._parameters, gradients, *self._moments, [], self._steps),
            **_DEFAULTS,
            fused=True,
            lr=self._options.learning_rate,
            weight_decay=self._options.weight_decay,
        )
