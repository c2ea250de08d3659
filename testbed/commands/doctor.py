"""`lateen doctor`."""

from dataclasses import asdict
from typing import Annotated

import typer

from controlplane.cli import display, options, remote


@remote.command
def doctor(
    connect: remote.Connect,
    target: Annotated[
        str | None, typer.Option(metavar="T", help="Check only what this target needs.")
    ] = None,
    self_test: Annotated[
        bool, typer.Option("--self-test", help="Hold a DOCA device to the python target.")
    ] = False,
    cables: Annotated[
        list[str] | None,
        typer.Option(
            "--cable", metavar="PORT=PEER", help="For each of two ports, this machine's far end."
        ),
    ] = None,
    on_model: Annotated[
        bool, typer.Option("--model", help="Test the model of DOCA Flow instead of a card.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Say what this machine lacks, and how to get it."""
    from controlplane.cli.doctor import examine
    from dataplane import LateenError

    target = target and target.strip().lower()
    if self_test and target == "doca":
        _test_doca(connect, cables or [], on_model, as_json)
        return
    if self_test or cables or on_model:
        raise LateenError("--self-test, --cable and --model go with --target doca --self-test")
    checks = examine(connect, target)
    if as_json:
        documents = [asdict(check) | ({"remedy": None} if check.ok else {}) for check in checks]
        display.print_json({"checks": documents})
        return
    for check in checks:
        print(f"{'ok' if check.ok else 'missing':9}{check.name}, for {check.needed_for}")
        if not check.ok:
            print(f"{'':9}{check.remedy}")


def _test_doca(connect: remote.Connect, cables: list[str], on_model: bool, as_json: bool) -> None:
    from testbed.selftest.suite import run

    results = list(run(cables, on_model=on_model, connect=connect))
    place = "the model of DOCA Flow, not a card" if on_model else "the card"
    if as_json:
        display.print_json({"ran_on": place, "results": [asdict(each) for each in results]})
    else:
        rows = [asdict(each) | {"wrong": len(each.wrong)} for each in results]
        print(f"On {place}, beside the python target:\n{display.records(rows)}")
        for each in results:
            print(*(f"{each.nf}: {fault}\n" for fault in each.wrong[:3]), sep="", end="")
    if any(each.wrong for each in results):
        raise typer.Exit(1)
