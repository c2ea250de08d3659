"""Showing benign traffic to the detectors' training."""

from collections.abc import Callable, Iterable, Sequence

from controlplane.nids.lookout import Look, Lookout
from controlplane.nids.patrol import Patrol
from controlplane.nids.training import Lessons
from dataplane import targets
from dataplane.ports.batch import Batch
from nf.nids import Nids
from testbed.replay import Summary, replay
from testbed.traffic import Traffic

#: Benign traffic, for the labs and benchmarks that need some model.
QUIET_MINUTE = Traffic(packets=31_000, rate=500, flows=50, churn=10, replies=0.5)


def lessons_in(
    sources: Sequence[str | Iterable[Batch]], progress: Callable[[int], None] = lambda _: None
) -> tuple[Lessons, Summary]:
    nids, lessons = Nids(Nids.Config()), Lessons()
    engine, lookout = targets.start(nids, "soft"), Lookout(nids)

    def see(look: Look) -> None:
        lessons.see(look)
        if look.is_final:
            lookout.learn(look, ())

    patrol = Patrol(lookout, see)
    summary = replay(
        engine, sources, None, lambda batch: patrol.lead(engine.process, batch), progress=progress
    )
    patrol.finish()
    return lessons, summary
