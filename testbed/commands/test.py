"""`lateen test`."""

from pathlib import Path
from typing import Annotated

import typer

from controlplane.cli import display, options


def test(
    program: Annotated[
        str,
        typer.Argument(
            metavar="NF|FOLDER",
            help="An NF or a P4 program; or a folder, in which each x.stf has its x.p4 or x.py.",
        ),
    ],
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE.stf...]", help="By default, the one beside the program."),
    ] = None,
    config_file: options.ConfigFile = None,
    assignments: options.Assignments = None,
    entries: options.Entries = None,
    target: options.Target = None,
    as_json: options.Json = False,
) -> None:
    """Run packet tests in P4's STF format."""
    from dataplane.targets.choice import TargetChoice
    from testbed.stf import runner

    settings = options.settings(config_file, assignments, entries)
    name, counts, results = (
        TargetChoice.of(target).name,
        dict.fromkeys(("passed", "failed", "refused"), 0),
        [],
    )
    for nf, path in _tests(program, files or []):
        outcome = runner.run(nf, path, name, settings)
        counts[outcome.result] += 1
        results.append({"program": nf, "test": str(path)} | outcome._asdict())
        if not as_json:
            details = "".join(f"\n  {line}" for line in outcome.message.splitlines())
            print(f"{outcome.result:8}{path}{details}", flush=True)
    summary = ", ".join(f"{count} {result}" for result, count in counts.items())
    display.print_result({**counts, "tests": results} if as_json else summary)
    if counts["passed"] < len(results):
        raise typer.Exit(1)


def _tests(program: str, files: list[Path]) -> list[tuple[str, Path]]:
    from dataplane import LateenError

    if files or not Path(program).is_dir():
        tests = [
            (program, path)
            for path in files or [Path(program.partition(":")[0]).with_suffix(".stf")]
        ]
        for path in (path for _, path in tests if not path.is_file()):
            raise LateenError(f"there is no file {path}")
        return tests
    tests = []
    for path in sorted(p for p in Path(program).rglob("*") if p.suffix.lower() == ".stf"):
        programs = [path.with_suffix(suffix) for suffix in (".p4", ".P4", ".py")]
        tests.append((str(next(filter(Path.is_file, programs), programs[0])), path))
    if not tests:
        raise LateenError(f"{program} has no .stf file")
    return tests
