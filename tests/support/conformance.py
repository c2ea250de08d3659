"""Holding a target to what the python target does."""

import os
from unittest import mock

from controlplane.residency.manager import Residency
from dataplane import Register, targets
from dataplane.compiler.footprint import CONSTANTS
from dataplane.ports.batch import Batch
from dataplane.targets.choice import TargetChoice, find
from dataplane.targets.site import Site
from tests.support.outside import need_bpf

# Sizes around a burst's, so that results are seen not to depend on where bursts end.
BATCH_SIZES = (1, 63, 64, 65, 200)
NIC_ENTRIES = 16
#: It has no `bpf` system call.
UNDER_QEMU_USER = "QEMU_LD_PREFIX" in os.environ


def start(nf, target):
    """Besides the targets, `brief` and `deployed` are the soft target's other two kinds of code."""
    if target == "deployed":
        return TargetChoice.of("soft").compile(nf, durable=True).start(7, 1, Site())
    if target == "brief":
        # Code that has been optimised already would be preferred.
        with mock.patch("dataplane.targets.soft.engine.is_cached", return_value=False):
            return targets.start(nf, "soft", seed=7, is_brief=True)
    options = {"nic_entries": NIC_ENTRIES} if find(target).has_nic else {}
    return targets.start(nf, target, seed=7, **options)


def in_bursts(frames):
    """With one time for each 50, as a packet loop would give them."""
    return [frame._replace(time=frames[n - n % 50].time) for n, frame in enumerate(frames)]


def _fate_of(engine, batch, packet):
    fate = engine.reasons[packet.verdict - 1] if packet.verdict else (packet.data, packet.wire)
    return (fate, packet.way, batch.copies_of(packet)) if packet.way else fate


def observe(nf, target, frames, prepare=lambda engine: None):
    """Every packet's fate, then the drop counts, all the state and the engine."""
    engine, fates, first = start(nf, target), [], 0
    if engine.tier:
        # Of the policies, this one moves entries most often.
        engine.tier.manager = Residency(engine.tier.offload_tables, "lru")
    prepare(engine)
    while first < len(frames):
        size = BATCH_SIZES[len(fates) % len(BATCH_SIZES)]
        batch = Batch.of(frames[first : first + size])
        engine.process(batch)
        fates += (_fate_of(engine, batch, packet) for packet in batch)
        first += size
    state = {
        name: list(map(repr, item if isinstance(item, Register) else item.items()))
        for name, item in engine.program.states.items()
        if isinstance(item, Register) or item in engine.program.tables
        if not name.startswith(CONSTANTS)
    }
    return fates, engine.drops(), state, engine


def assert_conforms(
    make_nf, frames, *, on_nic=None, is_large=False, also=None, prepare=lambda _: None
):
    """Return the packets' fates, for the caller to check that the traffic exercised the NF.

    With `on_nic`, the xdp target is held to it too, and must complete so many packets there. Its
    program must pass the verifier; a large one may keep to untagged IPv4. `also` has further
    targets, each with the packets that its NIC must complete. A count of 0 means exactly none.
    """
    frames = list(frames)
    expected, expected_drops, expected_state, _ = observe(make_nf(), "python", frames, prepare)
    least = {"brief": 0, "soft": 0} | ({} if on_nic is None else {"xdp": on_nic}) | (also or {})
    for target in (each for each in least if each != "xdp" or not UNDER_QEMU_USER):
        if target == "xdp":
            need_bpf()
        fates, drops, state, engine = observe(make_nf(), target, frames, prepare)
        for number, (fate, wanted) in enumerate(zip(fates, expected, strict=True)):
            assert fate == wanted, f"{target}, packet {number}: {frames[number]}"
        assert (drops, state) == (expected_drops, expected_state), target
        assert all(is_large and warning.startswith("IPv6") for warning in engine.warnings)
        if least[target]:
            assert engine.completed_on_nic >= least[target], target
        else:
            assert engine.completed_on_nic == 0, target
    return fates
