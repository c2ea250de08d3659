"""What can be checked about a deployment before any of its code runs."""

import json
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from controlplane.api import checked_workers
from controlplane.api import control_pb2 as pb
from controlplane.api.names import check_name
from controlplane.runner.specs import OPTION_FIELDS, choice_of, options_of, wiring_of
from dataplane import LateenError
from dataplane.language.port_map import MAX_PORTS
from dataplane.loading.configuration import parse_object, patched
from dataplane.ports.port import kind_of
from dataplane.targets.choice import DEFAULT, TargetChoice, find

MAX_FILES = 256
SMALLER = "`lateen explain` shows which tables to make smaller."


def checked(given: pb.Spec, parsed: dict[str, Any] | None = None) -> pb.Spec:
    """In one form, so that a deployment always has the same spec. Its settings may be `parsed`."""
    choice = choice_of(given)
    if choice.kind.runs_source:
        raise LateenError(
            f"the {choice.name} target is for replays and tests. Deploy on `{DEFAULT}`."
        )
    if parsed is None:
        parsed = parse_object("settings_json", given.settings_json)
    settings = json.dumps(parsed)
    options = choice.options.model_dump(mode="json", exclude_defaults=True)
    spec = pb.Spec(
        function=given.function,
        settings_json=settings,
        target=choice.name,
        wiring=given.wiring,
        workers=0 if checked_workers(given.workers or 1) == 1 else given.workers,
        plan_json=choice.planned.as_json() if choice.planned else "",
        data={name: given.data[name] for name in given.data if _names(settings, name)},
        **{key: options.pop(key) for key in options.keys() & OPTION_FIELDS},
        options_json=json.dumps(options, sort_keys=True) if options else "",
    )
    _check_function(spec.function)
    _check_wiring(wiring_of(spec))
    for port in wiring_of(spec).ports:
        _check_target(port.interface, choice)
    return spec


def pinned_interfaces(spec: pb.Spec) -> list[str]:
    """Those on which its program stays while it is not running."""
    with suppress(LateenError):
        if find(spec.target).is_pinned:
            return [port.interface for port in spec.wiring.ports]
    return []


def process_bound_ports(spec: pb.Spec) -> set[str]:
    ports = (port.interface for port in wiring_of(spec).ports)
    return {port for port in ports if kind_of(port)[0].is_process_bound}


def checked_hook(given: pb.HookSpec) -> pb.HookSpec:
    spec = pb.HookSpec()
    spec.CopyFrom(given)
    spec.settings_json = json.dumps(parse_object("settings_json", given.settings_json))
    if not (spec.deployment or spec.interface):
        raise LateenError("a hook needs a deployment or an interface")
    if spec.deployment and spec.at:
        raise LateenError("--at is for an interface. A deployment's hook sees both of its tiers.")
    if spec.interface and spec.function.name == "drops":
        raise LateenError("`drops` counts an NF's drops, so attach it to a deployment")
    spec.at = "deployment" if spec.deployment else _one_of(spec.at or "tc", ("tc", "xdp"), "--at")
    _check_function(spec.function)
    return spec


def updated(spec: pb.Spec, request: pb.UpdateRequest) -> pb.Spec:
    def newest(field: Any) -> Any:
        return getattr(request if request.HasField(field) else spec, field)

    if request.HasField("settings_json"):
        settings = parse_object("settings_json", request.settings_json)
    else:
        settings = json.loads(spec.settings_json)
    settings = patched(settings, parse_object("patch_json", request.patch_json))
    parts = {field: newest(field) for field in ("function", "target", "wiring", "workers")}
    # The client sends a file again whenever it gives its name, since it may have changed.
    given = f"{request.settings_json} {request.patch_json}" * request.can_attach
    parts["data"] = {name: spec.data[name] for name in spec.data if not _names(given, name)}
    parts["data"] |= request.data
    if request.plan_json and not request.HasField("target"):
        parts["target"] = TargetChoice.of(None, plan=request.plan_json).name
    # Options and plans go with the target that they were for.
    is_same = parts["target"].strip().lower() == spec.target
    options, parts["plan_json"] = (options_of(spec), spec.plan_json) if is_same else ({}, "")
    if request.HasField("plan_json"):
        # A plan, or the end of one, takes the place of these too.
        options, parts["plan_json"] = (
            options | {"nic_entries": None, "cores": None},
            request.plan_json,
        )
    parts["options_json"] = json.dumps(patched(options, options_of(request)))
    return checked(pb.Spec(**parts), settings)


def are_alike(first: pb.Spec, second: pb.Spec) -> bool:
    # Only the order of their keys can differ between equal settings.
    return (
        are_alike_but_for_settings(first, second)
        and len(first.settings_json) == len(second.settings_json)
        and json.loads(first.settings_json) == json.loads(second.settings_json)
    )


def are_alike_but_for_settings(first: pb.Spec, second: pb.Spec) -> bool:
    def essence(spec: pb.Spec) -> tuple[object, ...]:
        target = spec.target, find(spec.target).effective(choice_of(spec).options), spec.plan_json
        return spec.function, dict(spec.data), target, spec.wiring, spec.workers

    return first.target == second.target and essence(first) == essence(second)


def _names(settings_json: str, file: str) -> bool:
    """It may be one of several in a text."""
    return any(json.dumps(file, ensure_ascii=only)[1:-1] in settings_json for only in (True, False))


def _one_of(given: str, choices: tuple[str, ...], what: str) -> str:
    if (choice := given.strip().lower()) not in choices:
        raise LateenError(f"{what} is {' or '.join(filter(None, choices))}, not {given[:80]!r}")
    return choice


def _check_function(function: pb.Function) -> None:
    if not function.name.strip():
        raise LateenError("a deployment needs an NF, in `function.name`")
    if len(function.files) > MAX_FILES:
        raise LateenError(f"an NF has at most {MAX_FILES} files")
    for name in function.files:
        path = PurePosixPath(name)
        # What a P4 program includes may have any name.
        is_source = path.suffix.lower() == ".py" or (".p4" in function.name.lower() and path.name)
        if path.is_absolute() or ".." in path.parts or not is_source or "\0" in name:
            raise LateenError(f"an NF's files have relative paths that end in .py, unlike {name!r}")


def _check_target(port: str, choice: TargetChoice) -> None:
    kind, _ = kind_of(port)
    if kind.target not in ("", choice.name):
        raise LateenError(f"the port {port} needs --target {kind.target}")
    if choice.kind.has_nic and kind.is_process_bound and not kind.target:
        raise LateenError(
            f"the {choice.name} target takes packets from kernel interfaces, and cannot from "
            f"{port}. Deploy on `{DEFAULT}`."
        )


def _check_wiring(wiring: pb.Wiring) -> None:
    count = len(wiring.ports)
    if not wiring.routed <= count <= MAX_PORTS:
        what = "--routed takes from 1" if wiring.routed else "a deployment has up"
        raise LateenError(f"{what} to {MAX_PORTS} ports, not {count}")
    kinds = {kind_of(port.interface)[0] for port in wiring.ports}
    if not all(kind.is_live for kind in kinds):
        raise LateenError("a deployment's ports are live. Give it a capture with `lateen inject`.")
    if len({kind.loop() for kind in kinds}) > 1:
        raise LateenError("these kinds of port have different packet loops, and cannot be mixed")
    for port in wiring.ports:
        check_name(port.role, "a port's role")
    for names in ([port.role for port in wiring.ports], [port.interface for port in wiring.ports]):
        if repeated := [name for name in names if names.count(name) > 1]:
            raise LateenError(f"two ports have `{repeated[0]}`")
