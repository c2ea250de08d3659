"""`lateen gnn train`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from controlplane.cli import display, options, remote
from dataplane.errors import size_text

app = typer.Typer(
    help="Train a graph neural network, with remote embeddings predicted.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


@app.command()
def train(
    graph: Annotated[Path, typer.Argument(metavar="GRAPH", help="An .npz file.")],
    workers: Annotated[int | None, _option("N", "By default 2, or torchrun's.")] = None,
    exchange: Annotated[
        str | None, _option("MODE", "exact, sample, stale (the default) or predict.")
    ] = None,
    model: Annotated[str, _option("NAME", "gcn or sage.")] = "gcn",
    hidden: Annotated[int, _option("N", "An embedding's width.")] = 64,
    layers: Annotated[int, _option("N", "Each but the first has an exchange.")] = 2,
    epochs: Annotated[int, _option("N", "Passes over the graph.")] = 200,
    learning_rate: Annotated[float, _option("X", "Adam's.")] = 0.01,
    weight_decay: Annotated[float, _option("X", "Adam's.")] = 5e-4,
    share: Annotated[str, _option("SHARE", "Of the boundary, what is sent in an epoch.")] = "25%",
    staleness: Annotated[
        int | None,
        _option("N", "The most epochs in a row that are predicted. By default 8, or 2 / share."),
    ] = None,
    history: Annotated[
        str | None, _option("BYTES", "Each predictor's budget. By default 1Gi.")
    ] = None,
    audit: Annotated[bool, typer.Option("--audit", help="Measure the embeddings' error.")] = False,
    timeout: Annotated[float, _option("SECONDS", "How long a worker may be silent.")] = 300,
    seed: options.Seed = 0,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="OUT.npz", help="For the weights.")
    ] = None,
    address: remote.Address = None,
    as_json: options.Json = False,
) -> None:
    """Classify a graph's nodes, on several workers."""
    import numpy as np

    from dataplane.loading.configuration import check_options
    from dataplane.output import format_of, whole_file
    from testbed import gnn
    from testbed.files import check_files
    from testbed.gnn.launching import torchrun_rank

    given: dict[str, Any] = {
        "exchange": exchange,
        "epochs": epochs,
        "seed": seed,
        "workers": workers,
    }
    given |= {"learning_rate": learning_rate, "weight_decay": weight_decay, "timeout": timeout}
    given |= {"share": options.share_in(share, "--share"), "audit": audit}
    given |= {"staleness": staleness, "history": history and history.strip().rstrip("Bb")}
    asked = check_options(gnn.Options, {k: v for k, v in given.items() if v is not None})
    built_in = check_options(gnn.BuiltIn, {"model": model, "hidden": hidden, "layers": layers})
    format_of(output or "", [".npz"])
    check_files([], [output] if output else [], [graph])
    is_first = not torchrun_rank()
    with (
        whole_file(output) if output and is_first else nullcontext() as file,
        display.waiting("train"),
    ):
        result = gnn.train(graph, built_in, asked, address=address)
        if file:
            np.savez(file, **result.weights)
    document: dict[str, Any] = {
        "exchange": asked.exchange,
        "model": built_in.model,
        "epochs": epochs,
    }
    document |= {k: v for k, v in vars(result).items() if k not in ("weights", "checkpoints")}
    if is_first:
        display.print_result(document if as_json else _text(document), output)


def _text(result: dict[str, Any]) -> str:
    val, error = result["val_accuracy"], result["embedding_error"]
    facts = {
        "test accuracy": f"{result['test_accuracy']:.3f}",
        "validation accuracy": val is not None and f"{val:.3f}",
        "sent between workers": size_text(result["bytes_sent"]),
        "predictors' CPU": result["predictor_seconds"] and f"{result['predictor_seconds']:.1f} s",
        "embedding error": error is not None and f"{error:.2%}",
    }
    title = "{model}, with {exchange}: {epochs:,} epochs in {seconds:.1f} s (measured)".format(
        **result
    )
    return f"{title}\n" + display.table((f"  {name}", fact) for name, fact in facts.items() if fact)
