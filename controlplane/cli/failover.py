"""`lateen standby` and `lateen promote`."""

from typing import Annotated

import typer

from controlplane.cli import options, remote
from controlplane.cli.deploying import Ports, Routed, read_ports, show_change


def standby(
    name: remote.Name,
    of: Annotated[
        str, typer.Option("--of", metavar="ADDRESS", help="The active daemon's HOST:PORT.")
    ],
    ports: Ports = None,
    routed: Routed = False,
    force: Annotated[
        bool, typer.Option("--force", help="Stop forwarding even if the other does not answer.")
    ] = False,
    as_json: options.Json = False,
    address: remote.Address = None,
    tls_cert: remote.TlsCert = None,
    tls_key: remote.TlsKey = None,
    tls_ca: remote.TlsCa = None,
) -> None:
    """Follow another daemon's deployment, ready to take over."""
    from controlplane.api.addresses import default_address, socket_path
    from controlplane.client import Client, Tls

    tls = Tls.of(tls_cert, tls_key, tls_ca)
    # For a daemon of this machine, the files can only be meant for the other.
    is_local = socket_path(address or default_address()) is not None
    with Client(address, tls=tls) as client:
        own = read_ports(ports) if ports else None
        change = client.standby(
            name, of, tls=tls if is_local else None, ports=own, routed=routed, force=force
        )
    show_change("standby", change, as_json, f"is a standby of {of}")


@remote.command
def promote(connect: remote.Connect, name: remote.Name, as_json: options.Json = False) -> None:
    """Make a standby active, with the flows that it has copied."""
    with connect() as client:
        change = client.promote(name)
    if change.changed:
        show_change("promoted", change, as_json)
    else:
        show_change("unchanged", change, as_json, "is active already")
