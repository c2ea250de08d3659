"""A file that says which deployments there should be, and making it so."""

from collections.abc import Container, Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, Field

from controlplane.api import MAX_WORKERS
from controlplane.api import control_pb2 as pb
from controlplane.client.client import Client, Request, plan_json, wiring_of
from controlplane.client.sources import function_of, settings_json
from controlplane.residency import policy_named
from dataplane import LateenError, Settings
from dataplane.admission.policy import OverloadPolicy
from dataplane.loading import configuration
from dataplane.targets.choice import TargetChoice, advice_to_add_nic


class Wanted(Settings):
    name: str
    nf: str
    #: A settings file. `settings` override what it says.
    config: str | None = None
    settings: dict[str, Any] | None = None
    target: str = ""
    ports: dict[str, str] | None = None
    routed: bool = False
    workers: int = Field(default=1, ge=1, le=MAX_WORKERS)
    nic_entries: int | None = Field(default=None, ge=0, le=1 << 31)
    xdp_mode: str = ""
    plan: str = ""
    cores: int | None = Field(default=None, ge=1, le=1 << 31)
    hardware_meters: bool = False
    #: The target's other options.
    options: dict[str, Any] = Field(default={})
    #: The policies. One that is left out stays as it is.
    residency: Annotated[str, AfterValidator(policy_named)] | None = None
    overload: OverloadPolicy | None = None


class Manifest(Settings):
    deployments: list[Wanted] = Field(max_length=1024)


class Step(NamedTuple):
    name: str
    action: str
    warnings: Sequence[str] = ()


def apply(
    client: Client, path: Path, *, prune: bool, discard_state: bool, dry_run: bool = False
) -> Iterator[Step]:
    """What is done to each deployment, as that happens. Paths are from the file.

    The whole file is checked first. Removals come last, but for those that must make way.
    """
    manifest = configuration.check_file(Manifest, configuration.read_file(path), path)
    names = [wanted.name for wanted in manifest.deployments]
    ports = [port for wanted in manifest.deployments for port in set((wanted.ports or {}).values())]
    for what, listed in (("are named", names), ("have the port", ports)):
        for repeated in (each for each in listed if listed.count(each) > 1):
            raise LateenError(f"{path}: two deployments {what} `{repeated}`")
    present = [deployment.name for deployment in client.deployments()]
    removable = [name for name in present if prune and name not in names]
    checked: dict[str, tuple[Request, pb.CheckResponse]] = {}
    for wanted in manifest.deployments:
        with _named(wanted.name), chdir(path.parent):
            request = _request_for(
                wanted, is_new=wanted.name not in present, may_lose=discard_state
            )
            taken = sum(answer.memory_bytes for _, answer in checked.values())
            context = pb.CheckRequest(earlier=checked, earlier_bytes=taken, removable=removable)
            checked[wanted.name] = request, client._check(request, context)

    def remove(chosen: Container[str]) -> Iterator[Step]:
        for name in [name for name in removable if name in chosen]:
            removable.remove(name)
            if not dry_run:
                client.remove(name)
            yield Step(name, "removed")

    for wanted in manifest.deployments:
        (request, answer), name = checked[wanted.name], wanted.name
        yield from remove(answer.displaced)
        with _named(name):
            change = pb.Change(changed=answer.changed) if dry_run else client._change(request)
            is_new = name not in present
            is_changed = not (dry_run and is_new) and _set_policies(client, wanted, dry_run)
        action = (
            "deployed" if is_new else "updated" if is_changed or change.changed else "unchanged"
        )
        yield Step(name, action, change.warnings)
    yield from remove(present)


@contextmanager
def _named(name: str) -> Iterator[None]:
    try:
        yield
    except LateenError as error:
        raise LateenError(f"{name}: {error}") from None


def _request_for(wanted: Wanted, *, is_new: bool, may_lose: bool) -> Request:
    if (
        wanted.residency
        and not TargetChoice.of(wanted.target, plan=wanted.plan and Path(wanted.plan)).kind.has_nic
    ):
        raise LateenError(f"`residency` is for a NIC tier. {advice_to_add_nic()}")
    base = configuration.read_file(Path(wanted.config)) if wanted.config else {}
    fields: dict[str, Any] = {
        "function": function_of(wanted.nf),
        "settings_json": settings_json(configuration.patched(base, wanted.settings or {})),
        "wiring": wiring_of(wanted.ports or {}, wanted.routed),
        "plan_json": plan_json(wanted.plan),
        "options_json": settings_json(wanted.options),
        **wanted.model_dump(
            include={"target", "nic_entries", "xdp_mode", "cores", "hardware_meters", "workers"}
        ),
    }
    if is_new:
        return pb.DeployRequest(name=wanted.name, spec=pb.Spec(**fields), can_attach=True)
    return pb.UpdateRequest(name=wanted.name, discard_state=may_lose, can_attach=True, **fields)


def _set_policies(client: Client, wanted: Wanted, dry_run: bool) -> bool:
    """Return whether that changes them."""
    name, policy = wanted.name, wanted.overload.model_dump(mode="json") if wanted.overload else None
    residency = wanted.residency and client.deployment(name).residency
    is_other_residency = bool(residency and residency.policy != wanted.residency)
    is_other_overload = bool(policy and client.overload(name).policy != policy)
    if is_other_residency and not dry_run:
        client.residency(name, wanted.residency)
    if is_other_overload and not dry_run:
        client.overload(name, policy=policy)
    return is_other_residency or is_other_overload
