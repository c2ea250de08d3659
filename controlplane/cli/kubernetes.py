"""`lateen collector`, `lateen controller` and `lateen monitor`."""

import socket
from collections.abc import Coroutine
from pathlib import Path
from typing import Annotated, Any

import typer

from controlplane.cli import display, options, remote
from controlplane.netmon import COLLECTOR_PORT, WEB_PORT

Kubeconfig = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="By default, the pod's account, or else as for kubectl."),
]


def collector(
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="For the agents.")
    ] = f"127.0.0.1:{COLLECTOR_PORT}",
    web: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="For the page, the metrics and `monitor`.")
    ] = f"127.0.0.1:{WEB_PORT}",
    names: Annotated[
        list[str] | None,
        typer.Option("--name", metavar="HOST", help="What agents call it, for its certificate."),
    ] = None,
    node_address: Annotated[
        str | None,
        typer.Option(metavar="IP", help="Its node's, if the same port there leads to it."),
    ] = None,
    kubeconfig: Kubeconfig = None,
    objects: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="In place of a cluster: its nodes, pods and services."),
    ] = None,
    tls_cert: remote.TlsCert = None,
    tls_key: remote.TlsKey = None,
    tls_ca: remote.TlsCa = None,
) -> None:
    """Run the network monitor's collector."""
    from controlplane.api.addresses import Tls, host_and_port
    from controlplane.kubernetes.api import Api
    from controlplane.kubernetes.inventory import Inventory
    from controlplane.netmon.collector import server
    from dataplane import LateenError

    (host, port), page = host_and_port(listen), host_and_port(web)
    tls, direct = Tls.of(tls_cert, tls_key, tls_ca), (node_address or "").strip("[] ")
    direct = direct and (f"[{direct}]:{port}" if ":" in direct else f"{direct}:{port}")
    addresses = server.Addresses(f"{host}:{port}", direct, page)
    if objects is None:
        _run(server.collect(Api(kubeconfig), addresses, tls, names or [host.strip("[]")]))
    elif tls:
        _run(server.serve(Inventory.read(objects), addresses, tls, lambda _: None))
    else:
        raise LateenError("without a cluster, give --tls-cert, --tls-key and --tls-ca")


@remote.command
def controller(
    connect: remote.Connect,
    node: Annotated[
        str | None, typer.Option(metavar="NAME", help="In Kubernetes. By default, the host's name.")
    ] = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Deploy the cluster's NetworkFunction resources in this node's daemon."""
    from controlplane.kubernetes.api import Api
    from controlplane.kubernetes.controller import Controller

    with connect() as client:
        _run(Controller(Api(kubeconfig), client, node or socket.gethostname()).run())


def monitor(
    url: Annotated[
        str,
        typer.Option("--url", metavar="URL", envvar="LATEEN_MONITOR", help="The collector's page."),
    ] = f"http://127.0.0.1:{WEB_PORT}",
    everything: Annotated[
        bool, typer.Option("--all", help="Past findings too, and the workloads' traffic.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Show what is at fault in the cluster's network."""
    from datetime import datetime

    from controlplane.netmon.reading import state_at, workload_rows

    state = state_at(url)
    if as_json:
        display.print_json(state)
        return
    rows = [
        {"component": each["component"], "kind": each["kind"]}
        | {
            k: f"{datetime.fromtimestamp(each[k]):%H:%M:%S}" if each[k] else ""
            for k in ("start", "end")
        }
        | {"evidence": each["evidence"]}
        for each in state["findings"]
        if everything or not each["end"]
    ]
    print("Agents:", ", ".join(f"{count:,} {name}" for name, count in state["agents"].items()))
    print(f"\nfindings\n{display.records(rows)}" if rows else "Nothing is at fault.")
    if everything and state["workloads"]:
        print(f"\nworkloads\n{display.records(workload_rows(state))}")


def _run(work: Coroutine[Any, Any, None]) -> None:
    """Until it is told to end."""
    import asyncio
    from contextlib import suppress

    from dataplane import LateenError
    from dataplane.signals import ending_signals

    async def main() -> None:
        task = asyncio.ensure_future(work)
        for ending in ending_signals():
            asyncio.get_running_loop().add_signal_handler(ending, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    try:
        asyncio.run(main())
    except* LateenError as group:
        raise group.exceptions[0] from None
