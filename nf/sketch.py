"""A count-min sketch (Cormode and Muthukrishnan, 2005) that keeps the heaviest flows by name.

Each row counts a flow in one cell, which other flows may share. The smallest of a flow's cells is
its estimate, and is never below the truth.
"""

from typing import Literal

from pydantic import Field

from lateen import (
    Flow,
    Hash,
    NetworkFunction,
    Packet,
    Record,
    Register,
    Report,
    Settings,
    Table,
    Verdict,
    forward,
    u16,
    u64,
)

MAX_TOP = 1024


class Place(Record):
    number: u16


class Sketch(NetworkFunction):
    """Count every flow in fixed memory, and report the heaviest."""

    class Config(Settings):
        depth: int = Field(default=4, ge=1, le=32)
        width: int = Field(default=1 << 16, ge=1, le=1 << 21)
        top: int = Field(default=10, ge=1, le=MAX_TOP)
        unit: Literal["packets", "bytes"] = "packets"

    def __init__(self, config: Config) -> None:
        self.config: Sketch.Config = config
        self.hashes = [Hash(Flow) for _ in range(config.depth)]
        self.cells = Register(u64, config.depth * config.width)
        # With room for any `top`, so that an update can keep the heaviest of a longer list.
        self.places = Table(Flow, Place, size=MAX_TOP, on_import=self.rank_again)
        self.leaders = Register(Flow, config.top)
        self.scores = Register(u64, config.top)
        # No leader's score is below this, so most packets need no more than the cells.
        self.threshold = Register(u64)

    def process(self, packet: Packet) -> Verdict:
        if packet.ip.valid:
            flow = packet.flow
            estimate = self.add(flow, packet.length if self.config.unit == "bytes" else 1)
            if estimate > self.threshold[0]:
                self.rank(flow, estimate)
        return forward()

    def add(self, flow: Flow, amount: int) -> int:
        estimate = u64(-1)
        for row in self.rows():
            cell = self.cell(row, flow)
            count = u64(self.cells[cell] + amount)
            self.cells[cell] = count
            estimate = min(estimate, count)
        return estimate

    def rows(self) -> tuple[int, ...]:
        """As a tuple, so that a loop over it is unrolled."""
        return tuple(range(self.config.depth))

    def cell(self, row: int, flow: Flow) -> int:
        return row * self.config.width + (self.hashes[row](flow) * self.config.width >> 32)

    def rank(self, flow: Flow, estimate: int) -> None:
        place = self.places.peek(flow)
        if place is not None:
            self.scores[place.number % self.config.top] = estimate
            return
        number = self.make_room(estimate)
        if number is not None:
            self.places.insert(flow, Place(number))
            self.leaders[number], self.scores[number] = flow, estimate

    def make_room(self, estimate: int) -> int | None:
        """The place of the last leader, who loses it, unless this estimate is no higher."""
        last = 0
        for number in range(self.config.top):
            last = number if self.scores[number] < self.scores[last] else last
        self.threshold[0] = self.scores[last]
        if estimate <= self.scores[last]:
            return None
        if self.scores[last] and (beaten := self.places.peek(self.leaders[last])) is not None:
            self.places.remove(beaten)
        return last

    def rank_again(self, place: Place) -> None:
        """The ranking is built anew from the cells, which may have started afresh."""
        flow = self.places.key(place)
        estimate = self.estimate(flow)
        number = self.make_room(estimate)
        if number is None:
            self.places.remove(place)
        else:
            place.number = number
            self.leaders[number], self.scores[number] = flow, estimate

    def export_state(self) -> list[int | str]:
        return [self.config.depth, self.config.width, self.config.unit]

    def import_state(self, state: list[int | str]) -> None:
        if state != self.export_state():
            self.cells.start_afresh()

    def estimate(self, flow: Flow) -> int:
        """At least what this flow has sent."""
        least = u64(-1)
        for row in self.rows():
            least = min(least, self.cells[self.cell(row, flow)])
        return least

    def report(self) -> Report:
        ranked = sorted(
            (-self.scores[place.number], str(flow)) for flow, place in self.places.items()
        )
        column = f"{self.config.unit} (estimated)"
        return {"heaviest flows": [{"flow": flow, column: -score} for score, flow in ranked]}
