"""The entry point: it finds the subcommands, and turns users' mistakes into one message."""

import atexit
import gc
import logging
import os
import signal
import sys
from importlib.metadata import entry_points, version
from typing import Annotated

import typer

ENTRY_POINTS = "lateen.commands"
USER_ERROR = 2


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = "warning: " if record.levelno >= logging.WARNING else ""
        print(f"{label}{record.getMessage()}", file=sys.stderr)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"lateen {version('lateen')}")
        raise typer.Exit


def _lateen(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Write a stateful network function once, in Python, and run it at C speed."""


def main() -> None:
    # Compiling makes many objects and frees few, so collections only slow the start and the exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Otherwise importing numpy starts threads that spin on the workers' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # gRPC's own log would repeat, less clearly, what the messages say.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Unwind, so that a partial output file is removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    log = logging.getLogger("lateen")
    log.addHandler(_Messages())
    log.setLevel(logging.INFO)

    app = typer.Typer(
        callback=_lateen,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    commands = sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name)
    for entry in [entry for entry in commands if [entry.name] == sys.argv[1:2]] or commands:
        if isinstance(command := entry.load(), typer.Typer):
            app.add_typer(command, name=entry.name)
        else:
            app.command(entry.name)(command)
    try:
        app(prog_name="lateen")
    except Exception as error:
        from dataplane import LateenError

        if not isinstance(error, LateenError):
            raise
        print(f"error: {error}", file=sys.stderr)
        sys.exit(USER_ERROR)


if __name__ == "__main__":
    main()
