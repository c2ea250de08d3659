"""Summing over neighbours, some of which are remote. The local sums are made while theirs cross."""

import warnings
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from testbed.gnn.exchanges import Exchange


class Edges:
    """A sparse matrix, and its transpose."""

    def __init__(self, matrix: Any, device: torch.device) -> None:
        self._matrix, self._device = matrix, device
        self.forward = self._tensor_of(matrix)

    @cached_property
    def backward(self) -> Tensor:
        return self._tensor_of(self._matrix.T.tocsr())

    def weights(self) -> Tensor:
        """For each source, the length of the error that an error of 1 in it causes."""
        return torch.from_numpy(self._matrix.power(2).sum(axis=0) ** 0.5)

    def _tensor_of(self, matrix: Any) -> Tensor:
        matrix.sort_indices()
        arrays = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
        with warnings.catch_warnings(action="ignore"):
            return torch.sparse_csr_tensor(*arrays, matrix.shape).to(self._device)


class Layer:
    def __init__(self, local: Edges, remote: Edges, exchange: Exchange) -> None:
        self.local, self.remote, self.exchange = local, remote, exchange

    def sums(self, own: Tensor) -> Tensor:
        self.exchange.send(own)
        local_sums, halo = self.local.forward @ own, self.exchange.receive()
        if not self.exchange.is_idle:
            self._remote_sums = self.remote.forward @ halo.to(own.device)
        return local_sums.add_(self._remote_sums)

    def gradient(self, of_sums: Tensor) -> Tensor:
        if not self.exchange.is_idle:
            self.exchange.send_back(self.remote.backward @ of_sums)
        gradient = self.local.backward @ of_sums
        self.exchange.add_returned(gradient)
        return gradient


class Aggregation(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, own: Tensor, layer: Layer) -> Tensor:
        context.layer = layer
        return layer.sums(own.detach().contiguous())

    @staticmethod
    def backward(context: Any, of_sums: Tensor) -> tuple[Tensor, None]:
        return context.layer.gradient(of_sums.contiguous()), None
