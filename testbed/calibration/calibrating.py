"""The NFs and loads that set a machine's costs."""

import os
from collections.abc import Callable, Iterable
from functools import partial

from dataplane import NetworkFunction
from dataplane.planner.device import MOST_HOST_CORES, Costs, Device, Host
from testbed.bench.planning.chance import Mixture
from testbed.bench.planning.loads import FUNCTIONS, Load
from testbed.calibration import specimens
from testbed.calibration.fitting import fit

ROUNDS = 9
#: What a packet costs on its way through a deployment's ports, from `bench live`.
PORTS_NS = 3300


def mixtures(seeds: Iterable[int]) -> dict[str, Callable[[], NetworkFunction]]:
    return {f"mixture {seed}": partial(Mixture, seed) for seed in seeds}


SOFT_NFS = {"lb": FUNCTIONS["lb"]} | mixtures((1, 2, 3, 4, 5))
SOFT_LOADS = Load(1000), Load(30_000), Load(500_000), Load(1000, newcomers=0.5)
_XDP_NFS = {"lb": FUNCTIONS["lb"]} | mixtures((2, 5))
_XDP_LOADS = Load(1000), Load(30_000)


def soft_device() -> Device:
    cases = [(name, load) for name in SOFT_NFS for load in SOFT_LOADS]
    costs = fit([*specimens.on_soft(cases, SOFT_NFS, ROUNDS).values()])
    cores = min(len(os.sched_getaffinity(0)), MOST_HOST_CORES)
    return Device(name="soft", target="soft", host=Host(**dict(costs), cores=cores))


def xdp_device(soft: Device) -> Device:
    cases = [(name, load) for name in _XDP_NFS for load in _XDP_LOADS]
    kernel: Costs = fit([*specimens.on_xdp(cases, _XDP_NFS, ROUNDS).values()])
    host = soft.host.model_copy(update={"packet_ns": soft.host.packet_ns + PORTS_NS})
    return Device(name="xdp", target="xdp", host=host, kernel=kernel)
