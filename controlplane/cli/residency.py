"""`lateen residency`."""

from dataclasses import asdict
from typing import Annotated

import typer

from controlplane.cli import display, options, remote
from controlplane.cli.state import entries_option, read_entry


@remote.command
def residency(
    connect: remote.Connect,
    name: remote.Name,
    table: Annotated[
        str | None, typer.Argument(metavar="[TABLE]", help="The table whose entries to move.")
    ] = None,
    policy: Annotated[
        str | None, typer.Option(metavar="P", help="From now on: benefit, lru or first-come.")
    ] = None,
    pin: Annotated[list[str] | None, entries_option("--pin", "Keep it on the NIC.")] = None,
    unpin: Annotated[list[str] | None, entries_option("--unpin", "Leave it to the policy.")] = None,
    evict: Annotated[list[str] | None, entries_option("--evict", "Move it to the host.")] = None,
    as_json: options.Json = False,
) -> None:
    """Show or change what a deployment's NIC holds. `lateen state` shows each entry's place."""
    from dataplane import LateenError

    moves = {"unpin": unpin, "evict": evict, "pin": pin}
    keys = {move: [*map(read_entry, texts)] for move, texts in moves.items() if texts}
    if bool(keys) != bool(table):
        raise LateenError("give a table together with --pin, --unpin or --evict")
    with connect() as client:
        for move, entries in keys.items():
            getattr(client.table(name, table or ""), move)(entries)
        result = client.residency(name, policy)
    mode = f", {result.xdp_mode} XDP" * bool(result.xdp_mode)
    tables = (
        display.records([*map(asdict, result.offload_tables)])
        if result.offload_tables
        else "  no tables"
    )
    text = f"{name}: the policy is {result.policy}{mode}\n{tables}"
    display.print_result(asdict(result) if as_json else text)
