"""`lateen serve`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from controlplane.cli import remote


def serve(
    state_dir: Annotated[
        Path, typer.Option(metavar="DIR", help="Where deployments and their state are kept.")
    ],
    listen: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS", help="unix:PATH, or HOST:PORT with mutual TLS."),
    ] = None,
    metrics: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve Prometheus metrics here.")
    ] = None,
    max_memory: Annotated[
        str | None,
        typer.Option(
            metavar="BYTES", help="For all tables, such as 4Gi. By default, half the RAM."
        ),
    ] = None,
    role: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=ROLE",
            help="Limit the certificate of this name, or * for all others, to read, standby, write "
            "or admin. One that then has no role can do nothing.",
        ),
    ] = None,
    tls_cert: remote.TlsCert = None,
    tls_key: remote.TlsKey = None,
    tls_ca: remote.TlsCa = None,
) -> None:
    """Run this machine's daemon, which runs the deployments."""
    import asyncio

    from pydantic import Field

    from controlplane.api import addresses
    from controlplane.daemon import server
    from controlplane.daemon.roles import Roles
    from dataplane import Settings
    from dataplane.loading import configuration

    class Limits(Settings):
        max_memory: int = Field(ge=1)

    half = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    given = max_memory.strip().rstrip("Bb") if max_memory else half
    limits = configuration.check_options(Limits, {"max_memory": given})
    tls = addresses.Tls.of(tls_cert, tls_key, tls_ca)
    places = [addresses.resolve(each, tls) for each in listen or [addresses.default_address()]]
    metrics_at = addresses.host_and_port(metrics) if metrics else None
    asyncio.run(
        server.serve(state_dir, places, tls, metrics_at, limits.max_memory, Roles(role or ()))
    )
