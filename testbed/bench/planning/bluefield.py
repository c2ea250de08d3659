"""The Arm cores that a BlueField's switch would save. These rest on its device file alone."""

from collections.abc import Callable

from dataplane import NetworkFunction
from dataplane.compiler.footprint import BUCKETS
from dataplane.planner import search
from dataplane.planner.device import built_in
from dataplane.planner.greedy import Limits
from dataplane.planner.model import predict
from dataplane.planner.workload import Workload
from testbed.bench.rows import Row
from testbed.planning import tenant_on

_DEVICE = built_in("bluefield-3")


def arm_cores(case: str, make_nf: Callable[[], NetworkFunction], workload: Workload) -> Row:
    """At the most that all the Arm cores could do alone."""
    cores = _DEVICE.host.cores
    (tenant,) = search.plan(
        _DEVICE, [tenant_on(_DEVICE, workload, make_nf)], Limits(host_cores=cores)
    )
    nowhere = ((),) * len(tenant.layout.places)
    alone = tenant._replace(layout=tenant.layout._replace(host_buckets=BUCKETS, places=nowhere))
    ours, peer = (predict(_DEVICE, [each]) for each in (tenant, alone))
    needed = peer.pps * ours.host_seconds, peer.pps * peer.host_seconds
    title = f"{case}, {_DEVICE.name} at {peer.pps / 1e6:.1f} Mpps"
    return Row(title, *needed, "no switch", "Arm cores", True, kind="predicted")
