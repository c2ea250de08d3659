"""Holding a target to what the python target does."""

from controlplane.residency.manager import Residency
from dataplane import Register, targets
from dataplane.ports.batch import Batch
from dataplane.targets.choice import find
from tests.support.outside import need_bpf

# Sizes around a burst's, so that results are seen not to depend on where bursts end.
BATCH_SIZES = (1, 63, 64, 65, 200)
NIC_ENTRIES = 16


def observe(nf, target, frames, prepare=lambda engine: None):
    """Every packet's fate, then the drop counts, all the state and the engine."""
    options = {"nic_entries": NIC_ENTRIES} if find(target).has_nic else {}
    engine, fates, first = targets.start(nf, target, seed=7, **options), [], 0
    if engine.tier:
        # Of the policies, this one moves entries most often.
        engine.tier.manager = Residency(engine.tier.offload_tables, "lru")
    prepare(engine)
    while first < len(frames):
        size = BATCH_SIZES[len(fates) % len(BATCH_SIZES)]
        batch = Batch.of(frames[first : first + size])
        engine.process(batch)
        fates += [engine.reasons[p.verdict - 1] if p.verdict else (p.data, p.wire) for p in batch]
        first += size
    state = {
        name: list(map(repr, item if isinstance(item, Register) else item.items()))
        for name, item in engine.program.states.items()
        if isinstance(item, Register) or item in engine.program.tables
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
    least = {"soft": 0} | ({} if on_nic is None else {"xdp": on_nic}) | (also or {})
    for target in least:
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
