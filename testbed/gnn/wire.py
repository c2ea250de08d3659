"""All that crosses between workers, and the count of it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, distributed

from dataplane import LateenError


class PeerLostError(LateenError):
    """It follows from another worker's failure, which says more."""


class Wire:
    def __init__(self) -> None:
        self.rank, self.workers = distributed.get_rank(), distributed.get_world_size()
        self.bytes_sent = 0

    def start(
        self, sends: Mapping[int, Tensor], gets: Mapping[int, Tensor], *, counted: bool = True
    ) -> list[Any]:
        """By peer. Two workers start theirs in the same order, and agree on each size."""
        self.bytes_sent += counted * sum(tensor.nbytes for tensor in sends.values())
        posts = [(distributed.irecv, gets), (distributed.isend, sends)]
        with self.explained():
            return [post(t, peer) for post, some in posts for peer, t in some.items() if t.numel()]

    def finish(self, transfers: list[Any]) -> None:
        with self.explained():
            for transfer in transfers:
                transfer.wait()

    def gather(self, numbers: list[float]) -> Tensor:
        """A row for each worker."""
        rows = torch.tensor([numbers] * self.workers, dtype=torch.float64)
        others = [peer for peer in range(self.workers) if peer != self.rank]
        self.finish(
            self.start(dict.fromkeys(others, rows[self.rank]), {p: rows[p] for p in others})
        )
        return rows

    def sum_gradients(self, parameters: list[Tensor]) -> None:
        for each in parameters:
            each.grad = torch.zeros_like(each) if each.grad is None else each.grad
        if self.workers > 1:
            flat = torch.cat([each.grad.flatten() for each in parameters]).cpu()
            with self.explained():
                distributed.all_reduce(flat)
            for each, total in zip(
                parameters, flat.split([p.numel() for p in parameters]), strict=True
            ):
                each.grad.copy_(total.view_as(each))

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            cause = "does not answer" if "timed out" in str(error).lower() else "has gone"
            raise PeerLostError(
                f"a worker was lost: for worker {self.rank}, a peer {cause}"
            ) from None
