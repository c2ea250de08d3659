"""Showing benign traffic to the detectors' training."""

from collections.abc import Sequence

from controlplane.runtime.playback import Source, Summary
from nf.nids.sampler import FlowSampler, Snapshot
from nf.nids.schedule import Observed
from nf.nids.training import TrainingSet
from testbed.replay import Progress, Session, no_progress
from testbed.traffic import Traffic

#: Benign traffic, for the labs and benchmarks that need some model.
QUIET_MINUTE = Traffic(packets=31_000, rate=500, flows=50, churn=10, replies=0.5)


def training_set_of(
    sources: Sequence[Source], progress: Progress = no_progress
) -> tuple[TrainingSet, Summary]:
    training_set = TrainingSet()

    def see(snapshot: Snapshot, sampler: FlowSampler) -> None:
        training_set.see(snapshot)
        if snapshot.is_final:
            sampler.learn(snapshot, ())

    outcome = Session(lambda: Observed(see)).play("", sources, progress=progress)
    return training_set, outcome.summary
