"""One run of `lateen plan`: the NFs that share a device, their traffic, and their plans."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from controlplane.api.names import check_name
from dataplane import LateenError, NetworkFunction, Settings
from dataplane.compiler.pipeline import compile_nf
from dataplane.loading import configuration
from dataplane.loading.configured import ConfiguredNf, Named
from dataplane.planner import device_files, model, paths, search
from dataplane.planner import layout as layouts
from dataplane.planner.advice import advise
from dataplane.planner.device import DEFAULT_DEVICE, Device
from dataplane.planner.greedy import Limits, greedy
from dataplane.planner.model import Tenant
from dataplane.planner.plan import Plan
from dataplane.planner.plan_files import read_plan, save_plan
from dataplane.planner.workload import Workload
from testbed import findings
from testbed.files import check_files
from testbed.profiling import Numbers, workload_of
from testbed.replay import File, paths_of
from testbed.two_way import TwoWay

log = logging.getLogger("lateen")


class Function(Settings):
    name: str
    nf: str
    config: str | None = None
    settings: dict[str, Any] | None = None
    #: A capture's path, or else `Numbers`.
    traffic: Any = Field(default={})
    two_way: bool = False
    #: Its packets, relative to the others'.
    weight: float = Field(default=1, gt=0, le=10**9)
    #: One to evaluate.
    plan: str | None = None


class Functions(Settings):
    functions: list[Function] = Field(min_length=1, max_length=16)


class Constraints(Settings):
    cores: int | None
    host_cores: int | None
    rate: int | None = Field(ge=1, le=10**12)
    nic_entries: int | None

    def limits_on(self, device: Device) -> Limits:
        own = layouts.cores_of(device)
        if self.cores and self.host_cores and not own:
            raise LateenError(f"on {device.name}, --cores and --host-cores are the same. Give one.")
        limits = Limits(
            self.cores if own else None,
            self.host_cores or (None if own else self.cores),
            self.nic_entries,
        )
        for asked, most, whose in (
            (limits.cores, own, "NIC"),
            (limits.host_cores, device.host.cores, "host"),
        ):
            if asked and asked > most:
                raise LateenError(
                    f"{device.name} has {most} {whose} cores, which is {asked - most} too few"
                )
        return limits


class Request(NamedTuple):
    tenant: Tenant
    plan: Plan | None


class Result(NamedTuple):
    plans: dict[str, Plan]
    document: dict[str, Any]


@dataclass
class Predicted:
    """Its attributes are the keys of `lateen plan --json`."""

    name: str
    device: str
    predicted_pps: int
    bottleneck: str
    ceilings: dict[str, int]
    cores: int
    host_cores: int
    host_cores_busy: float
    frames: list[str]
    #: None if the NIC has all of the NF's code.
    paths: int | None
    precompute: bool
    host_share: float
    nic_share: float
    placement: dict[str, Any]
    memories: dict[str, Any]
    advice: list[dict[str, Any]]


def plan(
    nf: Named,
    traffic: File | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
    output: File | None = None,
    two_way: bool = False,
    **more: Any,
) -> Predicted:
    """Predict an NF's throughput on a device, and choose where its state lives.

    `more` are the other options of `lateen plan`, such as `flows`, `zipf` or `host_cores`.
    """
    wanted = {key: more.pop(key, None) for key in Constraints.model_fields}
    evaluated, captures = more.pop("plan", None), paths_of(traffic)
    if captures and more:
        raise LateenError(f"`{next(iter(more))}` cannot go with a capture as the traffic")
    check_files(captures, paths_of(output))
    name, configured = getattr(nf, "__name__", str(nf)), ConfiguredNf(nf, settings or {})
    source = captures[0] if captures else more
    result = plan_one(
        name, configured, source, device, wanted, evaluated and Path(evaluated), two_way
    )
    if output:
        save_plan(result.plans[name], Path(output))
    return Predicted(**result.document)


def plan_one(
    name: str,
    configured: ConfiguredNf,
    traffic: str | dict[str, Any],
    device: str | None,
    constraints: dict[str, Any],
    evaluated: Path | None,
    two_way: bool,
) -> Result:
    """`traffic` is a capture, or the fields of `Numbers`."""
    given = read_plan(evaluated) if evaluated else None
    if given and evaluated and not device:
        device = device_files.name_from(given.device, evaluated.parent)
    source = traffic if isinstance(traffic, str) else configuration.check_options(Numbers, traffic)
    return _plan_on(
        device,
        constraints,
        lambda found: [Request(tenant_of(name, configured, source, found, two_way=two_way), given)],
    )


def plan_together(path: Path, device: str | None, constraints: dict[str, Any]) -> Result:
    return _plan_on(device, constraints, partial(requests_in, path))


def _plan_on(
    named: str | None, constraints: dict[str, Any], requests_on: Callable[[Device], list[Request]]
) -> Result:
    device = device_files.find(named := named or DEFAULT_DEVICE)
    if device_files.is_another_hosts(named):
        log.warning("%s describes another machine. Run `lateen calibrate` for this one.", named)
    wanted = configuration.check_options(Constraints, constraints)
    limits = wanted.limits_on(device)
    return work_out(requests_on(device), device, named, limits, wanted.rate)


def tenant_of(
    name: str, configured: ConfiguredNf, traffic: str | Numbers, device: Device, *, two_way: bool
) -> Tenant:
    nf = TwoWay(configured.build()) if two_way else configured.build()
    workload = workload_of(nf, [traffic] if isinstance(traffic, str) else traffic)
    if workload is None:
        raise LateenError(f"{traffic} has no packets to plan for")
    filled = [n for n, item in enumerate(workload.footprint.items) if item.is_filled]
    if filled and not workload.totals[filled].any():
        log.warning("No packet used a flow table of %s. Is this traffic addressed to it?", name)
    return tenant_on(device, workload, configured.build)._replace(name=name)


def tenant_on(device: Device, workload: Workload, make_nf: Callable[[], NetworkFunction]) -> Tenant:
    tenant = Tenant(workload, greedy(workload.footprint, device, Limits()))
    if device.switch is None:
        return tenant
    from dataplane.targets.doca.lowering.pipeline import Pipeline

    return tenant._replace(frames=Pipeline(compile_nf(make_nf())).families)


def requests_in(path: Path, device: Device) -> list[Request]:
    """Paths are from the file."""
    sharers = configuration.check_file(Functions, configuration.read_file(path), path).functions
    requests, names = [], [sharer.name for sharer in sharers]
    for sharer in sharers:
        check_name(sharer.name, "a function's name")
        if names.count(sharer.name) > 1:
            raise LateenError(f"{path}: two functions are named `{sharer.name}`")
        traffic = sharer.traffic
        if not isinstance(traffic, str):
            traffic = configuration.check_file(Numbers, traffic, f"{path}: {sharer.name}'s traffic")
        with chdir(path.parent):
            base = configuration.read_file(Path(sharer.config)) if sharer.config else {}
            configured = ConfiguredNf(sharer.nf, configuration.patched(base, sharer.settings or {}))
            tenant = tenant_of(sharer.name, configured, traffic, device, two_way=sharer.two_way)
            plan = read_plan(Path(sharer.plan)) if sharer.plan else None
        share = sharer.weight / sum(each.weight for each in sharers)
        requests.append(Request(tenant._replace(share=share), plan))
    return requests


def work_out(
    requests: Sequence[Request], device: Device, named: str, limits: Limits, rate: float | None
) -> Result:
    """Evaluate the plans if there are any, or else make them. They call the device `named`."""
    given = [(tenant, plan) for tenant, plan in requests if plan]
    if not given:
        tenants = search.plan(device, [request.tenant for request in requests], limits, rate)
    elif len(given) < len(requests):
        raise LateenError("give every function a `plan` to evaluate, or none")
    else:
        tenants = [_laid_out(tenant, plan, device, limits) for tenant, plan in given]
    if problems := layouts.overflows(device, [(t.workload.footprint, t.layout) for t in tenants]):
        raise LateenError(f"that does not fit {device.name}: {'; '.join(problems)}")
    prediction = model.predict(device, tenants)
    if rate and prediction.pps < 0.999 * rate:
        log.warning("%s packets a second is out of reach. This is the nearest.", f"{rate:,.0f}")
    plans = [
        layouts.plan_of(
            tenant.layout, tenant.workload.footprint, device, named, split.workload.on_nic
        ).model_copy(update={"expected": model.signs_of(split)})
        for tenant, split in zip(tenants, prediction.splits, strict=True)
    ]
    document = findings.document(
        device, tenants, plans, prediction, advise(device, tenants, limits)
    )
    return Result({t.name: plan for t, plan in zip(tenants, plans, strict=True)}, document)


def _laid_out(tenant: Tenant, plan: Plan, device: Device, limits: Limits) -> Tenant:
    cores = {
        "cores": limits.cores or plan.cores,
        "host_cores": limits.host_cores or plan.host_cores,
    }
    layout = layouts.layout_of(plan.model_copy(update=cores), tenant.workload.footprint, device)
    if plan.paths:
        layout = paths.with_paths(layout, plan.paths, tenant.workload, device)
    frames = tuple(family for family in layout.frames if family in tenant.frames)
    return tenant._replace(layout=layout._replace(frames=frames))
