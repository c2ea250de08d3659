"""A log, as packets see it."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any

from lateen import Controller, Record, RecordQueue, Register

#: The records that packets can cause between two deliveries.
_SPARE = 1 << 16


class Event(IntEnum):
    """Numbered as IPFIX's firewallEvent is."""

    OPEN = 1
    CLOSE = 2
    DENY = 3


class Log:
    """Of up to `entries` that open and close. There is room for them all to close at once.

    `elements` has IPFIX's name for each field of a record, in the order in which they are shown.
    If it `is_required`, there is that room even while as many records wait.
    """

    def __init__(
        self,
        kind: type[Record],
        elements: Mapping[str, str],
        entries: int,
        *,
        is_required: bool = False,
        nat_event: int = 0,
    ) -> None:
        self.elements, self.is_required, self._entries = elements, is_required, entries
        #: RFC 8158's number for an opening. A closing has the next.
        self.nat_event = nat_event
        size = min((1 + is_required) * entries + _SPARE, 1 << 26)
        self.records: RecordQueue[Any] = RecordQueue(kind, size)
        self.is_down = Register(bool)

    def may_open(self) -> bool:
        if not self.is_required:
            return True
        return not self.is_down[0] and self.records.waiting() + self._entries < self.records.size

    def has_room_to_spare(self) -> bool:
        """For records that matter less than those of openings and closings."""
        return self.records.waiting() < _SPARE // 2


def logger_for(nf: Any, destination: str, logs: list[Log]) -> Controller[Any] | None:
    if not logs:
        return None
    # It needs numpy, which an NF without a log can start without.
    from nf.logs.logger import Logger

    return Logger(nf, destination, logs)
