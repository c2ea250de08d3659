"""`lateen doctor`."""

from dataclasses import asdict

from controlplane.cli import display, options, remote


@remote.command
def doctor(connect: remote.Connect, as_json: options.Json = False) -> None:
    """Say what this machine lacks, and how to get it."""
    from controlplane.doctor import examine

    checks = examine(connect)
    if as_json:
        documents = [asdict(check) | ({"remedy": None} if check.ok else {}) for check in checks]
        display.print_json({"checks": documents})
        return
    for check in checks:
        print(f"{'ok' if check.ok else 'missing':9}{check.name}, for {check.needed_for}")
        if not check.ok:
            print(f"{'':9}{check.remedy}")
