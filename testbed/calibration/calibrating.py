"""The NFs and loads that set a machine's costs."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import product

from dataplane import NetworkFunction
from dataplane.planner.device import MOST_HOST_CORES, Costs, Device, Host, Ports
from testbed.bench.framing import Imix
from testbed.bench.planning.chance import Mixture
from testbed.bench.planning.loads import FUNCTIONS, Load
from testbed.bench.workloads import NatWorkload
from testbed.calibration import samples
from testbed.calibration.fitting import Timing, fit, fit_ports, with_own_costs

ROUNDS, DPDK_ROUNDS = 9, 41
#: From `bench live`.
_KERNEL_PORTS = Ports(packet_ns=3300)


def mixtures(seeds: Iterable[int]) -> dict[str, Callable[[], NetworkFunction]]:
    return {f"mixture {seed}": partial(Mixture, seed) for seed in seeds}


def completed_in_xdp(names: Iterable[str], makers: samples.Makers) -> list[str]:
    """Of the others, XDP leaves some or all packets to the host."""
    return [n for n in names if n != "sketch" and not getattr(makers[n](), "updates", False)]


_GENERAL = {name: FUNCTIONS[name] for name in ("passthrough", "lb")} | mixtures(range(1, 11))
_GENERAL_LOADS = Load(1000), Load(30_000), Load(500_000), Load(1000, newcomers=0.5)
#: They have no part in the general costs. On `soft`, each has a cost of its own.
LIBRARY = "natlb", "firewall", "limiter", "sketch", "nat"
NFS = FUNCTIONS | _GENERAL
SOFT_CASES = [*product(_GENERAL, _GENERAL_LOADS), *product(LIBRARY, (Load(1000), Load(500_000)))]
XDP_CASES = [*product(completed_in_xdp(_GENERAL, NFS), (Load(1000), Load(6000), Load(30_000)))]
DPDK_CASES = NatWorkload(1000), NatWorkload(1000, Imix())


def soft_costs(timings: Mapping[samples.Case, Timing]) -> Costs:
    general = fit([timing for (name, _), timing in timings.items() if name not in LIBRARY])
    return with_own_costs(
        general, [timing for (name, _), timing in timings.items() if name in LIBRARY]
    )


def soft_device() -> Device:
    costs = soft_costs(samples.on_soft(SOFT_CASES, NFS, ROUNDS))
    cores = min(len(os.sched_getaffinity(0)), MOST_HOST_CORES)
    return Device(name="soft", target="soft", host=Host(**dict(costs), cores=cores))


def xdp_device(soft: Device) -> Device:
    kernel = fit([*samples.on_xdp(XDP_CASES, NFS, ROUNDS).values()])
    return Device(name="xdp", target="xdp", host=soft.host, ports=_KERNEL_PORTS, kernel=kernel)


def dpdk_device(soft: Device) -> Device:
    ports = fit_ports(soft.host, [*samples.on_dpdk(DPDK_CASES, DPDK_ROUNDS).values()])
    return Device(name="dpdk", target="soft", host=soft.host, ports=ports)
