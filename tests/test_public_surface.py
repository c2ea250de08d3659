"""What programs may rely on. public_surface.txt gains names, and never loses one."""

import importlib
import pkgutil
from importlib.metadata import entry_points
from pathlib import Path

import typer

import lateen
from controlplane.api import control_pb2, netmon_pb2
from dataplane.loading import catalog
from nf.nids.remote import detector_pb2

MODULES = [f"lateen.{each.name}" for each in pkgutil.iter_modules(lateen.__path__)]
MODULES += ["dataplane", "dataplane.testing", "controlplane.client", "testbed.gnn"]


def commands(title, command):
    flags = sorted(flag for each in command.params for flag in each.opts if flag.startswith("-"))
    yield title, flags
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(f"{title} {name}", inner)


def surface():
    yield "import lateen", dir(lateen)
    for name in MODULES:
        yield name, sorted(importlib.import_module(name).__all__)
    for name in catalog.installed_names():
        yield f"nf {name}", catalog.find(name).Config.model_fields
    for module in (control_pb2, detector_pb2, netmon_pb2):
        for service in module.DESCRIPTOR.services_by_name.values():
            yield service.full_name, service.methods_by_name
    app = typer.Typer(add_completion=False)
    for entry in entry_points(group="lateen.commands"):
        if isinstance(command := entry.load(), typer.Typer):
            app.add_typer(command, name=entry.name)
        else:
            app.command(entry.name)(command)
    yield from commands("lateen", typer.main.get_command(app))


def test_the_surface_is_as_listed():
    lines = Path(__file__).with_name("public_surface.txt").read_text().splitlines()
    assert sorted(" ".join([f"{title}:", *names]) for title, names in surface()) == lines
