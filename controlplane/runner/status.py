"""A running deployment, as the API describes it."""

import json
from contextlib import suppress
from typing import Any

from google.protobuf.json_format import ParseDict, ParseError

from controlplane.api import control_pb2 as pb
from controlplane.runtime.runtime import Runtime
from dataplane.ports import counts

#: A controller's status under one of these keys is given as that field, if it has its form.
_TYPED = ("backends", "defence")


def describe(runtime: Runtime, wiring: pb.Wiring) -> pb.Deployment:
    counted = runtime.counts()
    drops = counts.drops_in(counted)
    paths = counts.PACKETS, counts.FORWARDED, counts.ON_NIC, counts.LOST_PACKET_INS, counts.COPIES
    totals: dict[str, Any] = {path[0]: counted[path] for path in paths}
    status = pb.Deployment(counters=pb.Counters(dropped=sum(drops.values()), drops=drops, **totals))
    status.counters.dropped_copies.update(counts.drops_in(counted, "dropped_copies"))
    status.resizes, loop = runtime.engine.resizes, runtime.loop
    for named, port, number in zip(wiring.ports, loop.ports, loop.places, strict=True):
        own = {name: counted["ports", port.address, name] for name in counts.PORT_COUNTS}
        status.ports.add(
            role=named.role, interface=named.interface, link=port.link, number=number, **own
        )
    if runtime.tier:
        status.residency.CopyFrom(residency(runtime))
    rest: dict[str, Any] = {}
    for stage, fields in runtime.controllers.statuses().items():
        for key in fields.keys() & _TYPED:
            with suppress(ParseError, TypeError, ValueError):
                given = {key: fields[key]}
                # There may be thousands of backends, which the constructor reads far sooner.
                is_plain = key == "backends"
                status.MergeFrom(
                    pb.Deployment(**given) if is_plain else ParseDict(given, pb.Deployment())
                )
                del fields[key]
        rest |= {f"{stage}.{key}".lstrip("."): value for key, value in fields.items()}
    status.controller_json = json.dumps(rest)
    metrics = [*runtime.controllers.metrics(), *runtime.fullness.metrics()]
    metrics += runtime.records.metrics() if runtime.records else ()
    for name, text, value, labels in metrics:
        status.metrics.add(name=name, help=text, value=value, labels=labels)
    return status


def residency(runtime: Runtime) -> pb.Residency:
    tier, managed = runtime.tier, runtime.residency
    assert tier is not None and managed is not None
    described = pb.Residency(policy=managed.policy, drift=tier.drift.finding, xdp_mode=tier.mode)
    described.xdp_mode_reason = tier.mode_reason
    for table in managed.describe():
        described.shelves.add(pinned=len(managed.managers[table["table"]].pinned), **table)
    if reading := tier.reading():
        figures = {name: getattr(reading, name) for name in pb.Emulation.DESCRIPTOR.fields_by_name}
        described.emulation.CopyFrom(pb.Emulation(**figures))
    return described
