"""Holding a target to what the python target does."""

from dataplane import Register, targets
from dataplane.ports.batch import Batch

# Sizes around a burst's, so that results are seen not to depend on where bursts end.
BATCH_SIZES = (1, 63, 64, 65, 200)


def observe(nf, target, frames):
    """Every packet's fate, then the drop counts and all the state."""
    engine, fates, first = targets.start(nf, target, seed=7), [], 0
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
    return fates, engine.drops(), state


def assert_conforms(make_nf, frames, target="soft"):
    """Return the packets' fates, for the caller to check that the traffic exercised the NF."""
    frames = list(frames)
    expected, expected_drops, expected_state = observe(make_nf(), "python", frames)
    fates, drops, state = observe(make_nf(), target, frames)
    for number, (fate, wanted) in enumerate(zip(fates, expected, strict=True)):
        assert fate == wanted, f"packet {number}: {frames[number]}"
    assert drops == expected_drops
    assert state == expected_state
    return fates
