"""The NFs and loads that set a machine's costs."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import product

from dataplane import NetworkFunction
from dataplane.planner.device import MOST_HOST_CORES, Costs, Device, Host
from testbed.bench.framing import Imix
from testbed.bench.planning.chance import Mixture, XdpMixture
from testbed.bench.planning.loads import FUNCTIONS, Load
from testbed.bench.workloads import NatWorkload
from testbed.calibration import samples
from testbed.calibration.fitting import Timing, fit, fit_ports, with_own_costs

ROUNDS, DPDK_ROUNDS = 9, 41
#: What a packet costs on its way through a deployment's kernel ports, from `bench live`.
_KERNEL_PORTS_NS = 3300


def mixtures(
    seeds: Iterable[int], kind: type[Mixture] = Mixture
) -> dict[str, Callable[[], NetworkFunction]]:
    return {f"mixture {seed}": partial(kind, seed) for seed in seeds}


#: They have no part in the general costs. On `soft`, each has a cost of its own.
LIBRARY = "natlb", "firewall", "limiter", "sketch", "nat"
SOFT_NFS, XDP_NFS = (FUNCTIONS | mixtures(range(1, 11), kind) for kind in (Mixture, XdpMixture))
_GENERAL = [name for name in SOFT_NFS if name not in LIBRARY]
_GENERAL_LOADS = Load(1000), Load(30_000), Load(500_000), Load(1000, newcomers=0.5)
SOFT_CASES = [*product(_GENERAL, _GENERAL_LOADS), *product(LIBRARY, (Load(1000), Load(500_000)))]
XDP_CASES = [*product(_GENERAL, (Load(1000), Load(8000), Load(30_000)))]
DPDK_CASES = NatWorkload(1000), NatWorkload(1000, Imix())


def soft_costs(timings: Mapping[samples.Case, Timing]) -> Costs:
    general = fit([timing for (name, _), timing in timings.items() if name not in LIBRARY])
    return with_own_costs(
        general, [timing for (name, _), timing in timings.items() if name in LIBRARY]
    )


def soft_device() -> Device:
    costs = soft_costs(samples.on_soft(SOFT_CASES, SOFT_NFS, ROUNDS))
    cores = min(len(os.sched_getaffinity(0)), MOST_HOST_CORES)
    return Device(name="soft", target="soft", host=Host(**dict(costs), cores=cores))


def xdp_device(soft: Device) -> Device:
    kernel = fit([*samples.on_xdp(XDP_CASES, XDP_NFS, ROUNDS).values()])
    # Not as `ports`: a device of format 1 that is based on this one sets their time here.
    host = soft.host.model_copy(update={"packet_ns": soft.host.packet_ns + _KERNEL_PORTS_NS})
    return Device(name="xdp", target="xdp", host=host, kernel=kernel)


def dpdk_device(soft: Device) -> Device:
    ports = fit_ports(soft.host, [*samples.on_dpdk(DPDK_CASES, DPDK_ROUNDS).values()])
    return Device(name="dpdk", target="soft", host=soft.host, ports=ports)
