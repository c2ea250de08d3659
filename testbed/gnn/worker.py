"""One worker's share of a run."""

import math
import time
from contextlib import closing
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

from dataplane import LateenError
from testbed.gnn.adam import Adam
from testbed.gnn.graphs import MASKS
from testbed.gnn.jobs import Job
from testbed.gnn.options import Result
from testbed.gnn.partitions import Part
from testbed.gnn.shard import Shard
from testbed.gnn.wire import PeerLostError, Wire


def work(job: Job, rank: int, local_rank: int, rendezvous: str) -> Result:
    options = job.options
    try:
        distributed.init_process_group(
            "gloo", rendezvous, timedelta(seconds=options.timeout), options.workers, rank
        )
    except RuntimeError as error:
        raise PeerLostError(f"the workers could not meet: {str(error).splitlines()[0]}") from None
    gpus = torch.cuda.device_count()
    device, wire = torch.device(f"cuda:{local_rank % gpus}" if gpus else "cpu"), Wire()
    if len(wire.gather([job.digest()]).unique()) > 1:
        raise LateenError("the workers were given different graphs or options")
    part = Part(job.graph, job.owners, rank, options.workers)
    with closing(Shard(job.graph, part, wire, options, device)) as shard:
        result = _train(job, part, shard, wire)
    distributed.destroy_process_group()
    return result


def _train(job: Job, part: Part, shard: Shard, wire: Wire) -> Result:
    graph, options, device = job.graph, job.options, shard.features.device
    torch.manual_seed(options.seed)
    # Weight decay leaves many, and the CPU is slow with them.
    torch.set_flush_denormal(True)
    model = job.model(graph.x.shape[1], graph.classes).to(device)
    parameters = [each for each in model.parameters() if each.requires_grad]
    optimiser = Adam(parameters, options)
    labels, trained, *tested = (
        torch.from_numpy(getattr(graph, n)[part.own]).to(device) for n in ("y", *MASKS)
    )
    losses, checkpoints, began, count = [], [], time.perf_counter(), int(graph.train_mask.sum())
    for epoch in range(1, options.epochs + 1):
        model.zero_grad()
        scores = model(shard.features, shard)[trained]
        loss = torch.nn.functional.cross_entropy(scores, labels[trained], reduction="sum") / count
        loss.backward()
        losses.append(loss.item())
        wire.sum_gradients(parameters)
        optimiser.step()
        shard.end_epoch(job.daemon)
        if options.checkpoints and epoch % options.checkpoints == 0:
            checkpoints.append((time.perf_counter() - began, _weights_of(model)))
    seconds, shard.is_training = time.perf_counter() - began, False
    with torch.no_grad():
        is_right = model.eval()(shard.features, shard).argmax(dim=1) == labels
    own = [*(int(is_right[mask].sum()) for mask in tested), *shard.squares]
    own += shard.predictor_seconds, *losses
    own.append(wire.bytes_sent + 8 * (len(own) + 1) * (wire.workers - 1))
    val, test, errors, values, predicting, *losses, sent = wire.gather(own).sum(dim=0).tolist()
    if not math.isfinite(losses[-1]):
        raise LateenError("the loss is no longer a number. Try a lower --learning-rate.")
    return Result(
        test_accuracy=test / int(graph.test_mask.sum()),
        val_accuracy=val / int(graph.val_mask.sum()) if graph.val_mask.any() else None,
        bytes_sent=round(sent),
        seconds=seconds,
        losses=losses,
        embedding_error=math.sqrt(errors / (values or 1)) if options.audit else None,
        weights=_weights_of(model),
        checkpoints=checkpoints,
        predictor_seconds=predicting,
    )


def _weights_of(model: torch.nn.Module) -> dict[str, Any]:
    return {name: tensor.cpu().numpy().copy() for name, tensor in model.state_dict().items()}
