"""The options of the commands that talk to a daemon."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

if TYPE_CHECKING:
    from controlplane.client import Client

#: Opens the connection that the options describe.
Connect: TypeAlias = "Callable[[], Client]"

Name = Annotated[str, typer.Argument(metavar="NAME", help="The deployment.")]
Address = Annotated[
    str | None,
    typer.Option(
        "--address",
        metavar="ADDRESS",
        envvar="LATEEN_ADDRESS",
        help="The daemon's unix:PATH or HOST:PORT.",
    ),
]
TlsCert = Annotated[
    Path | None,
    typer.Option(metavar="FILE", envvar="LATEEN_TLS_CERT", help="For TCP: one's own certificate."),
]
TlsKey = Annotated[
    Path | None, typer.Option(metavar="FILE", envvar="LATEEN_TLS_KEY", help="For TCP: its key.")
]
TlsCa = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", envvar="LATEEN_TLS_CA", help="For TCP: what signs the other's certificate."
    ),
]
_OPTIONS = {"address": Address, "tls_cert": TlsCert, "tls_key": TlsKey, "tls_ca": TlsCa}


def command(run: Callable[..., None]) -> Callable[..., None]:
    """Put the options for the daemon in place of a command's first parameter, a `Connect`."""

    @functools.wraps(run)
    def with_options(**given: Any) -> None:
        address, *files = map(given.pop, _OPTIONS)

        def connect() -> "Client":
            from controlplane.client import Client, Tls

            return Client(address, tls=Tls.of(*files))

        run(connect, **given)

    signature = inspect.signature(run)
    parameters = list(signature.parameters.values())[1:] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in _OPTIONS.items()
    ]
    with_options.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options
