"""The entry point: it finds the subcommands, and turns users' mistakes into one message."""

import atexit
import errno
import gc
import logging
import os
import signal
import sys
from importlib.metadata import entry_points, version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from dataplane.errors import LateenError
from dataplane.signals import ending_signals

ENTRY_POINTS = "lateen.commands"
USER_ERROR = 2
_TASKS = {
    "Write an NF": "new examples list explain build",
    "Try it on traffic": "replay test generate flows lab",
    "Deploy it": "serve deploy update apply remove inject standby promote",
    "Watch and steer a deployment": (
        "status top state flush backend events records call trace capture hook residency overload"
    ),
    "Plan and measure": "plan calibrate bench doctor",
    "Built on Lateen": "nids gnn",
    "Kubernetes": "controller collector monitor",
}


class _ByTask(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        left = dict(self.commands)
        for title, names in (_TASKS | {"From other packages": " ".join(left)}).items():
            shown = [(name, left.pop(name)) for name in names.split() if name in left]
            if shown:
                with formatter.section(title):
                    formatter.write_dl((f"{n:10}", c.get_short_help_str(66)) for n, c in shown)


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
    for number in set(ending_signals()) - {signal.SIGINT}:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    log = logging.getLogger("lateen")
    log.addHandler(_Messages())
    log.setLevel(logging.INFO)

    app = typer.Typer(
        cls=_ByTask,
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
        try:
            app(prog_name="lateen")
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except (LateenError, OSError) as error:
        if isinstance(error, OSError):
            # What is still buffered would fail again at the exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if not isinstance(error, BrokenPipeError):
            print(f"error: {_text_of(error)}", file=sys.stderr)
        sys.exit(1 if isinstance(error, BrokenPipeError) else USER_ERROR)


def _text_of(error: Exception) -> str:
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    is_output = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF)
    subject = error.filename or ("cannot write the output" if is_output else "")
    return f"{subject}: {error.strerror}".removeprefix(": ")


if __name__ == "__main__":
    main()
