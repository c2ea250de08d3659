"""The NFs and loads that set a machine's costs."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import product

from dataplane import NetworkFunction
from dataplane.planner.device import MOST_HOST_CORES, Costs, Device, Host
from testbed.bench.planning.chance import Mixture
from testbed.bench.planning.loads import FUNCTIONS, Load
from testbed.calibration import samples
from testbed.calibration.fitting import Timing, fit, with_own_costs

ROUNDS = 9
#: What a packet costs on its way through a deployment's ports, from `bench live`.
PORTS_NS = 3300


def mixtures(seeds: Iterable[int]) -> dict[str, Callable[[], NetworkFunction]]:
    return {f"mixture {seed}": partial(Mixture, seed) for seed in seeds}


_GENERAL = {"lb": FUNCTIONS["lb"]} | mixtures((1, 2, 3, 4, 5))
_GENERAL_LOADS = Load(1000), Load(30_000), Load(500_000), Load(1000, newcomers=0.5)
#: They have no part in the general costs, but each has a cost of its own.
LIBRARY = "natlb", "firewall", "limiter", "sketch", "nat"
SOFT_NFS = FUNCTIONS | _GENERAL
SOFT_CASES = [*product(_GENERAL, _GENERAL_LOADS), *product(LIBRARY, (Load(1000), Load(500_000)))]
_XDP_NFS = {"lb": FUNCTIONS["lb"]} | mixtures((2, 5))
_XDP_LOADS = Load(1000), Load(30_000)


def soft_costs(timings: Mapping[samples.Case, Timing]) -> Costs:
    general = fit([timing for (name, _), timing in timings.items() if name in _GENERAL])
    return with_own_costs(
        general, [timing for (name, _), timing in timings.items() if name in LIBRARY]
    )


def soft_device() -> Device:
    costs = soft_costs(samples.on_soft(SOFT_CASES, SOFT_NFS, ROUNDS))
    cores = min(len(os.sched_getaffinity(0)), MOST_HOST_CORES)
    return Device(name="soft", target="soft", host=Host(**dict(costs), cores=cores))


def xdp_device(soft: Device) -> Device:
    cases = [*product(_XDP_NFS, _XDP_LOADS)]
    kernel = fit([*samples.on_xdp(cases, _XDP_NFS, ROUNDS).values()])
    host = soft.host.model_copy(update={"packet_ns": soft.host.packet_ns + PORTS_NS})
    return Device(name="xdp", target="xdp", host=host, kernel=kernel)
