"""`bench calibration`: predictions beside timings on this machine.

The cases that set the costs, and those that are predicted, are timed in the same rounds.
"""

import logging
from collections.abc import Iterator, Mapping
from itertools import product

from dataplane.errors import UnsupportedError
from dataplane.planner.device import Costs, Ports
from testbed.bench.framing import Framing, Imix
from testbed.bench.planning.chance import XdpMixture
from testbed.bench.planning.loads import Load
from testbed.bench.rows import Row, UnavailableError, error_rows
from testbed.bench.workloads import NatLbWorkload, NatWorkload
from testbed.calibration import calibrating, samples
from testbed.calibration.calibrating import LIBRARY, ROUNDS
from testbed.calibration.fitting import Timing, fit, fit_ports

log = logging.getLogger("lateen")

Timings = Mapping[samples.Case, Timing]

_SEEDS = range(21, 27)
_RANDOM = calibrating.mixtures(_SEEDS)
_UNTIMED = *LIBRARY, *_RANDOM
_SOFT_LOADS = Load(2000), Load(100_000), Load(400_000, zipf=0.9)
_XDP_LOADS = Load(2000), Load(10_000), Load(25_000)
_QUICK = [("mixture 2", Load(1000))], [("limiter", Load(2000))]
_QUICK_TRACE, _LIMIT = 1 << 16, 15


def run(quick: bool) -> Iterator[Row]:
    known, new = _QUICK if quick else (calibrating.SOFT_CASES, [*product(_UNTIMED, _SOFT_LOADS)])
    makers = calibrating.SOFT_NFS | _RANDOM
    timings = samples.on_soft(sorted(known + new), makers, 1 if quick else ROUNDS)
    costs = calibrating.soft_costs({case: timings[case] for case in known})
    timed = {case: timings[case] for case in new if case[0] in LIBRARY}
    yield from error_rows("soft, new loads of timed NFs", _rows("soft", timed, costs), _LIMIT)
    general = costs.model_copy(update={"own_ns": {}})
    yield from _of_untimed("soft", {case: timings[case] for case in new}, general)
    for name, rows in (("xdp", _on_xdp(quick)), ("dpdk", _on_dpdk(costs, quick))):
        try:
            yield from rows
        except (UnavailableError, UnsupportedError) as error:
            log.warning("%s is left out: %s", name, error)


def _on_xdp(quick: bool) -> Iterator[Row]:
    # XDP leaves all of the sketch's packets to the host.
    untimed = [name for name in _UNTIMED if name != "sketch"]
    makers = calibrating.XDP_NFS | calibrating.mixtures(_SEEDS, XdpMixture)
    known, new = _QUICK if quick else (calibrating.XDP_CASES, [*product(untimed, _XDP_LOADS)])
    timings = samples.on_xdp(sorted(known + new), makers, 1 if quick else ROUNDS)
    costs = fit([timings[case] for case in known])
    yield from _of_untimed("xdp", {case: timings[case] for case in new}, costs)


def _on_dpdk(costs: Costs, quick: bool) -> Iterator[Row]:
    known = calibrating.DPDK_CASES
    each = product((NatWorkload, NatLbWorkload), (50_000, 500_000), (Framing(), Imix()))
    new = [kind(count, framing) for kind, count, framing in each]
    if quick:
        timings = [*samples.on_dpdk(known, 1, _QUICK_TRACE).items()] * 2
    else:
        timings = [*samples.on_dpdk([*known, *new], calibrating.DPDK_ROUNDS).items()]
    ports = fit_ports(costs, [timing for _, timing in timings[: len(known)]])
    yield from (rows := _rows("dpdk", dict(timings[len(known) :]), costs, ports))
    yield from error_rows("dpdk, new loads", rows, _LIMIT)


def _of_untimed(device: str, timings: Timings, costs: Costs) -> Iterator[Row]:
    for title, names in (("built-in", LIBRARY), ("random", _RANDOM)):
        if rows := _rows(device, {c: t for c, t in timings.items() if c[0] in names}, costs):
            yield from rows
            yield from error_rows(f"{device}, untimed {title} NFs", rows, _LIMIT)


def _rows(device: str, timings: Timings, costs: Costs, ports: Ports | None = None) -> list[Row]:
    rows = []
    for (name, load), (split, tier, nanoseconds) in timings.items():
        seconds = split.seconds(costs, tier) + (ports.seconds_for(load.size) if ports else 0)
        rates = 1e-6 / seconds, 1e3 / nanoseconds
        rows.append(Row(f"{device}: {name}, {load}", *rates, "measured", "Mpps", kind="predicted"))
    return rows
