"""Starting a run's workers, or being one of torchrun's."""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.util import find_spec
from multiprocessing import connection, forkserver
from pathlib import Path
from typing import Any

from controlplane.api.addresses import ADDRESS_VARIABLE
from dataplane import LateenError
from testbed.gnn.graphs import Graph
from testbed.gnn.jobs import BuiltIn, Job, Model
from testbed.gnn.options import Options, Result
from testbed.gnn.partitions import owners_of
from testbed.lab import namespaces
from testbed.lab.daemon import Daemon

if not find_spec("torch"):
    raise ModuleNotFoundError(name="torch")

# Workers are forked from one process, so that torch is imported once.
_CONTEXT = multiprocessing.get_context("forkserver")
_PRELOADED = ["__main__", "testbed.gnn.worker", "testbed.gnn.models"]
#: Seconds that a failure's cause is given to show, once another worker has felt it.
_GRACE = 2


def train(
    graph: Graph | str | Path,
    model: Model | None = None,
    options: Options | None = None,
    *,
    address: str | None = None,
) -> Result:
    """Under torchrun this process is one worker. Otherwise it starts them, on this machine.

    Predictors run in the daemon at `address` or $LATEEN_ADDRESS, or else in one of the run's own.
    """
    options, rank = options or Options(), torchrun_rank()
    if rank is None:
        prepare()
    else:
        options = _for_torchrun(options)
    with ExitStack() as cleanup, ThreadPoolExecutor(1) as background:
        whole = graph if isinstance(graph, Graph) else Graph.read(graph)
        owners = background.submit(owners_of, whole, options.workers)
        address = address or os.environ.get(ADDRESS_VARIABLE, "")
        if not address and options.exchange == "predict" and options.workers > 1:
            address = Daemon(cleanup).address
        job = Job(whole, owners.result(), model or BuiltIn(), options, address)
        if rank is None:
            return launch(job)
        from testbed.gnn.worker import work

        return work(job, rank, int(os.environ["LOCAL_RANK"]), "env://")


def torchrun_rank() -> int | None:
    return int(os.environ["RANK"]) if "TORCHELASTIC_RUN_ID" in os.environ else None


def prepare() -> None:
    _CONTEXT.set_forkserver_preload(_PRELOADED)
    forkserver.ensure_running()


def launch(job: Job, hosts: Sequence[namespaces.Host] = ()) -> Result:
    """With `hosts`, each worker is in its own, and uses its `eth0`."""
    with ExitStack() as cleanup:
        folder, workers = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lateen-")), {}
        for rank in range(job.options.workers):
            ours, theirs = _CONTEXT.Pipe(duplex=False)
            place = f"/proc/{os.getpid()}/fd/{hosts[rank].namespace}" if hosts else None
            arguments = job, rank, f"file://{folder}/rendezvous", place, theirs
            workers[ours] = process = _CONTEXT.Process(
                target=_serve, args=arguments, name=f"worker {rank}"
            )
            with theirs:
                process.start()
            cleanup.callback(process.join)
            cleanup.callback(process.kill)
        return _outcome(workers)


def _outcome(workers: dict[Any, Any]) -> Result:
    waiting, results, echo = dict(workers), {}, None
    while waiting and (ready := connection.wait(waiting, echo and _GRACE)):
        pipe: Any = ready[0]
        process = waiting.pop(pipe)
        try:
            outcome, is_echo = pipe.recv()
        except EOFError:
            process.join()
            code = process.exitcode
            how = (
                f"got the signal {signal.Signals(-code).name}"
                if code < 0
                else f"exited with status {code}"
            )
            raise LateenError(f"{process.name} was lost: it {how}") from None
        if isinstance(outcome, Result):
            results[pipe] = outcome
        elif is_echo:
            echo = echo or outcome
        else:
            raise LateenError(outcome)
    if echo:
        raise LateenError(echo)
    return results[next(iter(workers))]


def _serve(job: Job, rank: int, rendezvous: str, place: str | None, pipe: Any) -> None:
    import torch

    from testbed.gnn.wire import PeerLostError
    from testbed.gnn.worker import work

    # The launcher ends its workers, unless it is killed itself.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_launcher, daemon=True).start()
    if place:
        namespaces.move_to(Path(place))
    os.environ["GLOO_SOCKET_IFNAME"] = "eth0" if place else "lo"
    torch.set_num_threads(max(len(os.sched_getaffinity(0)) // job.options.workers, 1))
    try:
        pipe.send((work(job, rank, rank, rendezvous), False))
    except LateenError as error:
        pipe.send((str(error), isinstance(error, PeerLostError)))


def _end_with_launcher() -> None:
    if launcher := multiprocessing.parent_process():
        launcher.join()
        os._exit(1)


def _for_torchrun(options: Options) -> Options:
    count = int(os.environ["WORLD_SIZE"])
    if "workers" in options.model_fields_set and options.workers != count:
        raise LateenError(f"torchrun has started {count} workers, not {options.workers}")
    return Options.model_validate(options.model_dump(exclude_unset=True) | {"workers": count})
