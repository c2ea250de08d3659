"""A file that says which deployments there should be, and making it so."""

from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from controlplane import configuration
from controlplane.client import Change, Client
from controlplane.client.sources import function_of
from controlplane.daemon.specs import check_name
from controlplane.overload import OverloadPolicy
from controlplane.residency import policy_named
from dataplane import LateenError, Settings
from dataplane.targets.tier import MAX_NIC_ENTRIES


class Wanted(Settings):
    name: str
    nf: str
    #: A settings file. `settings` override what it says.
    config: str | None = None
    settings: dict[str, Any] | None = None
    target: str = ""
    ports: dict[str, str] | None = None
    routed: bool = False
    nic_entries: int | None = Field(default=None, ge=0, le=MAX_NIC_ENTRIES)
    xdp_mode: str = ""
    plan: str = ""
    cores: int | None = Field(default=None, ge=1)
    hardware_meters: bool = False
    #: The policies. One that is left out stays as it is.
    residency: Annotated[str, AfterValidator(policy_named)] | None = None
    overload: OverloadPolicy | None = None


class Manifest(Settings):
    deployments: list[Wanted] = Field(max_length=1024)


def apply(
    client: Client, path: Path, *, prune: bool, discard_state: bool
) -> Iterator[tuple[str, str, Change | None]]:
    """Each deployment's name and what was done to it, as that happens. Paths are from the file."""
    content = configuration.read_file(path)
    manifest = configuration.check_file(Manifest, content, path)
    names = [wanted.name for wanted in manifest.deployments]
    settings = {}
    for wanted in manifest.deployments:
        check_name(wanted.name)
        if names.count(wanted.name) > 1:
            raise LateenError(f"{path}: two deployments are named `{wanted.name}`")
        function_of(wanted.nf, path.parent)
        base = configuration.read_file(path.parent / wanted.config) if wanted.config else {}
        settings[wanted.name] = configuration.patched(base, wanted.settings or {})
    present = [deployment.name for deployment in client.deployments()]
    # First, so that their ports are free.
    for name in present if prune else ():
        if name not in names:
            client.remove(name)
            yield name, "removed", None
    for wanted in manifest.deployments:
        name, is_new = wanted.name, wanted.name not in present
        spec: dict[str, Any] = {"nf": wanted.nf, "name": name, "settings": settings[name]}
        spec |= {"target": wanted.target, "ports": wanted.ports or {}, "routed": wanted.routed}
        spec |= {"nic_entries": wanted.nic_entries, "xdp_mode": wanted.xdp_mode}
        spec |= {"plan": wanted.plan, "cores": wanted.cores}
        spec |= {"hardware_meters": wanted.hardware_meters}
        try:
            with chdir(path.parent):
                if is_new:
                    change = client.deploy(**spec)
                else:
                    change = client.update(**spec, discard_state=discard_state)
            is_changed = _set_policies(client, wanted) or change.changed
        except LateenError as error:
            raise LateenError(f"{name}: {error}") from None
        yield name, "deployed" if is_new else "updated" if is_changed else "unchanged", change


def _set_policies(client: Client, wanted: Wanted) -> bool:
    """Return whether that changed them."""
    name, is_changed = wanted.name, False
    if wanted.residency and client.residency(name).policy != wanted.residency:
        client.residency(name, wanted.residency)
        is_changed = True
    policy = wanted.overload and wanted.overload.model_dump(mode="json")
    if policy and client.overload(name).policy != policy:
        client.overload(name, policy=policy)
        is_changed = True
    return is_changed
