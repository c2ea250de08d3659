"""Following the changes to a deployment's state, for copies of it on other machines.

While anyone follows, the journal marks each cache line that it changes. So packets never wait for
a follower, and a slow one costs no memory: its marks just gather.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataplane.language.layout import round_up
from dataplane.language.state.record_queue import queues_in
from dataplane.state import arena
from dataplane.state.arena import LINE
from dataplane.state.durable import DurableState
from dataplane.state.editor import editing_library
from dataplane.state.statefile import stride_in_file

#: The most lines in one piece, and those that packets wait for at once: a tenth of a millisecond.
_MOST_LINES, _LINES_AT_ONCE = 1 << 15, 1 << 13
#: A run that is not beside the last takes as long to begin as so many bytes take to copy.
_SEEK = 256
Numbers = NDArray[np.int64]


class Piece(NamedTuple):
    """Some whole entries and values."""

    #: For each run of bytes, its offset among the arenas of a state file, and its length.
    runs: Numbers
    content: bytes
    #: With it, all that had changed when this pass began has been given.
    ends_pass: bool


class Position:
    """What one follower has yet to be given."""

    def __init__(self, lines: NDArray[np.bool_]) -> None:
        self.lines, self.next_line = lines, 0


class Changes:
    """It leaves out queues of records, and the times when entries were last seen."""

    def __init__(self, state: DurableState) -> None:
        self._state, self._parts = state, (state, *state.others)
        self._stride = stride_in_file(state.memory.size, len(self._parts))
        self._marks = np.zeros(len(self._parts) * self._stride // LINE, np.bool_)
        self._positions: list[Position] = []
        described, queues = state.description, queues_in(state.program.states)
        self._registers = [
            (each.offset, round_up(each.size, 8), each.size // each.count)
            for name, each in described.registers.items()
            if each.size and name.rpartition(".")[0] not in queues
        ]
        tables = [
            (each.entries, (each.size + 1) * 8 * each.format.words, 8 * each.format.words)
            for each in described.tables.values()
        ]
        # The first stands for whatever lies before the others.
        regions = np.array([(0, 0, 8), *sorted(self._registers + tables)])
        self._starts, self._sizes, self._steps = regions.T
        words = [
            arena.NOW,
            *(n for t in described.tables.values() for n in (t.slots_used, t.count)),
        ]
        firsts = np.arange(len(self._parts)) * self._stride
        self._words = np.add.outer(firsts, words).ravel()
        self._buffer = np.zeros(0, np.uint8)

    def follow(self) -> Position:
        """From the start."""
        position = Position(np.zeros_like(self._marks))
        self._positions.append(position)
        for worker, part in enumerate(self._parts):
            first = worker * self._stride // LINE
            part.words[arena.CHANGED_LINES // 8] = self._marks.ctypes.data + first
        self._state.editor.finish_burst()
        for worker, part in enumerate(self._parts):
            used = [(t.entries, part.slots(t).nbytes) for t in part.description.tables.values()]
            for start, size, *_ in (*used, *self._registers):
                place = worker * self._stride + start
                position.lines[place // LINE : -(-(place + size) // LINE)] = True
        return position

    def forget(self, position: Position) -> None:
        self._positions.remove(position)
        if not self._positions:
            for part in self._parts:
                part.words[arena.CHANGED_LINES // 8] = 0
            self._state.editor.finish_burst()

    def next_piece(self, position: Position) -> Piece:
        if position.next_line == 0:
            # A line that is marked again meanwhile is copied after that burst has ended.
            marked = np.flatnonzero(self._marks)
            self._marks[marked] = False
            for each in self._positions:
                each.lines[marked] = True
        lines = np.flatnonzero(position.lines[position.next_line :])[:_MOST_LINES]
        lines += position.next_line
        position.lines[lines] = False
        ends_pass = len(lines) < _MOST_LINES
        position.next_line = 0 if ends_pass else int(lines[-1]) + 1
        words = np.stack([self._words, np.full(len(self._words), 8)], 1)
        runs = np.concatenate([self._runs(lines), words])
        return Piece(runs, self._copy(runs), ends_pass)

    def _runs(self, lines: Numbers) -> Numbers:
        """Of the entries and values that touch these lines."""
        offsets = lines * LINE % self._stride
        regions = self._starts.searchsorted(offsets, "right") - 1
        is_wanted = offsets < self._starts[regions] + self._sizes[regions]
        lines, offsets, regions = lines[is_wanted], offsets[is_wanted], regions[is_wanted]
        is_first = (np.diff(lines, prepend=-2) > 1) | (np.diff(regions, prepend=-1) > 0)
        firsts = np.flatnonzero(is_first | (lines % _LINES_AT_ONCE == 0))
        counts, regions = np.diff(firsts, append=len(lines)), regions[firsts]
        within, steps = offsets[firsts] - self._starts[regions], self._steps[regions]
        start = within // steps * steps & -8
        end = np.minimum(
            -(-(within + counts * LINE) // steps) * steps + 7 & -8, self._sizes[regions]
        )
        return np.stack([lines[firsts] * LINE - within + start, end - start], 1)

    def _copy(self, runs: Numbers) -> bytes:
        ends = runs[:, 1].cumsum()
        if len(self._buffer) < ends[-1]:
            # Filled, so that packets do not wait for its pages.
            self._buffer = np.full(2 * ends[-1], 0, np.uint8)
        arenas = np.array([part.memory.address for part in self._parts])
        sources = arenas[runs[:, 0] // self._stride] + runs[:, 0] % self._stride
        copies = np.stack([self._buffer.ctypes.data + ends - runs[:, 1], sources, runs[:, 1]], 1)
        edges = (
            np.flatnonzero(np.diff((runs[:, 1] + _SEEK).cumsum() // (_LINES_AT_ONCE * LINE))) + 1
        )
        for some in np.split(copies, edges):
            self._state.editor.call(
                editing_library().address("gather"), some.ctypes.data, len(some)
            )
        return self._buffer[: ends[-1]].tobytes()
