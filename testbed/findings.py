"""A prediction, as JSON and as text."""

from collections.abc import Sequence
from typing import Any

from controlplane.cli import display
from dataplane.compiler import footprint as steps
from dataplane.errors import size_text
from dataplane.planner import layout as layouts
from dataplane.planner.advice import Advice
from dataplane.planner.device import Device
from dataplane.planner.model import Prediction, Tenant
from dataplane.planner.plan import OTHERS, Plan
from dataplane.planner.plan_files import document_of
from dataplane.planner.split import Split


def document(
    device: Device,
    tenants: Sequence[Tenant],
    plans: Sequence[Plan],
    prediction: Prediction,
    advice: Sequence[Advice],
) -> dict[str, Any]:
    functions = [
        _of_function(tenant, plan, split, prediction)
        for tenant, plan, split in zip(tenants, plans, prediction.splits, strict=True)
    ]
    used = [layouts.usage(t.workload.footprint, device, t.layout) for t in tenants]
    whole = {
        "device": device.name,
        "predicted_pps": round(prediction.pps),
        "bottleneck": prediction.bottleneck,
        "ceilings": {
            k: round(pps) for k, pps in sorted(prediction.ceilings.items(), key=lambda c: c[1])
        },
        "host_cores": tenants[0].layout.host_cores,
        "host_cores_busy": round(prediction.pps * prediction.host_seconds, 3),
        "memories": {
            name: {"used": sum(each[name] for each in used), "size": memory.size}
            for name, memory in layouts.memories_of(device).items()
            if not device.switch
        },
        "advice": [{"change": change, "predicted_pps": round(pps)} for change, pps in advice],
    }
    if len(functions) == 1:
        return functions[0] | whole
    placement = {f"{f['name']}.{k}": v for f in functions for k, v in f["placement"].items()}
    return whole | {"placement": placement, "functions": functions}


def text(found: dict[str, Any]) -> str:
    parts = [
        f"On {found['device']}: {_rate(found['predicted_pps'])} (predicted). "
        f"The bottleneck: {found['bottleneck']}.\n"
        f"Host cores: {found['host_cores']}, with {found['host_cores_busy']:z.2f} busy"
    ]
    parts += map(_function_text, found.get("functions", [found]))
    rows = [(f"  {name}", _rate(pps)) for name, pps in found["ceilings"].items()]
    parts.append(f"Ceilings\n{display.table(rows, right=[1])}")
    rows = [
        (f"  {name}", f"{size_text(memory['used'])} of {size_text(memory['size'])}")
        for name, memory in found["memories"].items()
    ]
    parts += [f"Memories\n{display.table(rows)}"] * bool(rows)
    rows = [(f"  {each['change']}", _rate(each["predicted_pps"])) for each in found["advice"]]
    parts.append(
        f"What would help most\n{display.table(rows, right=[1]) or '  nothing that was tried'}"
    )
    return "\n\n".join(parts)


def _of_function(
    tenant: Tenant, plan: Plan, split: Split, prediction: Prediction
) -> dict[str, Any]:
    workload, placement = tenant.workload, document_of(plan)["placement"]
    for number, item in enumerate(workload.footprint.items):
        if item.name not in placement:
            continue
        hottest = [
            interval[0][0] for interval in workload.profile.usage[number].hottest if interval
        ]
        hits = split.hits[number] if item.is_table else []
        updates = workload.totals[number, steps.UPDATE]
        placement[item.name] |= {
            "accesses": round(float(workload.totals[number].sum()), 4),
            "hit_ratios": [round(hit, 4) for hit in hits],
            "contention": round(float(updates * max(hottest, default=0)), 4),
        }
    return {
        "name": tenant.name,
        "predicted_pps": round(tenant.share * prediction.pps),
        "cores": tenant.layout.cores,
        "frames": plan.frames,
        "paths": len(code.paths) if (code := tenant.layout.code) else None,
        "precompute": bool(plan.precompute),
        "host_share": plan.host_share,
        "nic_share": round(split.nic_share, 4),
        "placement": placement,
    }


def _function_text(function: dict[str, Any]) -> str:
    facts = [f"{function['name']}: {_rate(function['predicted_pps'])}"]
    if function["frames"]:
        facts.append(f"the NIC completes {function['nic_share']:.1%}")
        facts += [f"on {function['cores']} cores"] * bool(function["cores"])
        count = function["paths"]
        paths = "" if count is None else f"{count} path{'s' * (count != 1)} of "
        facts.append(f"with code for {paths}{', '.join(function['frames'])}")
        facts += ["precomputed for each flow"] * function["precompute"]
        facts += [f"{function['host_share']:.0%} of flows go straight to the host"] * bool(
            function["host_share"]
        )
    rows = [
        {
            "state": "the rest" if name == OTHERS else name,
            "place": " behind ".join(map(_spot_text, filter(None, (place, place.get("cache"))))),
            **({"entry, bytes": str(place.get("entry_bytes", ""))} if function["paths"] else {}),
            "accesses a packet": f"{place.get('accesses', 0):.3g}",
            "hit ratio": " then ".join(f"{hit:.1%}" for hit in place.get("hit_ratios", ())),
            "packets on one lock": f"{place['contention']:.1%}"
            if place.get("contention", 0) >= 0.001
            else "",
        }
        for name, place in function["placement"].items()
    ]
    return "\n".join([", ".join(facts), display.records(rows, len(rows)) if rows else "  no state"])


def _spot_text(spot: dict[str, Any]) -> str:
    copies = f", {spot['copies']}" if spot.get("copies", "single") != "single" else ""
    return f"{spot['memory']}{copies}" + (f" ({spot['entries']:,})" if "entries" in spot else "")


def _rate(pps: float) -> str:
    return f"{pps / 1e6:,.2f} Mpps"
