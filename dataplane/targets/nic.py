"""What the built-in targets that have a NIC tier share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pydantic import Field

from dataplane.errors import LateenError
from dataplane.language.settings import Settings
from dataplane.ports.batch import DESCRIPTOR_SIZE, Batch
from dataplane.targets.soft.target import SoftTarget

if TYPE_CHECKING:
    from dataplane.planner.plan_files import Planned
    from dataplane.targets.soft.engine import SoftEngine
    from dataplane.targets.tier import Manager

DEFAULT_NIC_ENTRIES, MAX_NIC_ENTRIES = 1 << 16, 1 << 21


class NicTarget(SoftTarget):
    has_nic = True

    class Options(Settings):
        nic_entries: int | None = Field(
            None, ge=0, le=MAX_NIC_ENTRIES, description="for a NIC tier"
        )

    @classmethod
    def check(cls, options: Any, planned: "Planned | None", *, is_routed: bool) -> None:
        if planned and options.nic_entries is not None:
            raise LateenError(
                "a plan says what the NIC holds. Edit it, or leave --nic-entries out."
            )

    @classmethod
    def effective(cls, options: Any) -> object:
        return {"nic_entries": DEFAULT_NIC_ENTRIES} | options.model_dump(exclude_none=True)

    def host_alone(self) -> "SoftEngine":
        from dataplane.targets.soft.engine import SoftEngine

        return SoftEngine(self.nf, self.program, 0)

    @property
    def entries(self) -> int:
        """For a tier that gives all tables the same room."""
        places = self.planned.plan.placement.values() if self.planned else ()
        sizes = [self.options.nic_entries, *(place.entries for place in places)]
        most = max((size for size in sizes if size is not None), default=DEFAULT_NIC_ENTRIES)
        return int(min(most, MAX_NIC_ENTRIES))


def play_between_reviews(
    play: Callable[[int, int, int], int],
    shared: Any,
    host: "SoftEngine",
    batch: Batch,
    manager: "Manager",
) -> None:
    """`play` takes descriptors, their count and the time's shift, and returns how many it did.

    It stops early when the struct `shared` says that a review is due.
    """
    host.lend_spare(batch, 0)
    done = 0
    while done < batch.count:
        shared.review_time, shared.review_logged, shared.most_logged = manager.next_review
        rest = batch.table.address + DESCRIPTOR_SIZE * done, batch.count - done
        done += play(*rest, batch.time_shift)
        if done < batch.count:
            manager.review(host.now)
    host.collect_copies(batch)
