"""Which values of a path are the same for all the packets of a flow.

They follow from the flow's key, from fields of its entry that no path on the NIC writes, and from
state that only the controller changes. So the host can work them out as it installs the entry.
"""

from collections.abc import Iterator, Sequence

from dataplane.compiler import footprint as steps
from dataplane.compiler.footprint import Footprint
from dataplane.compiler.specialisation import values
from dataplane.compiler.specialisation.straightening import Guard, Straight
from dataplane.compiler.specialisation.values import Value, needed_by


class BindingTimes:
    """Of the paths that a NIC has together."""

    def __init__(self, footprint: Footprint, paths: Sequence[Straight]) -> None:
        self._footprint, self._paths = footprint, paths
        self._changing = {
            item.state for item in footprint.items if item.is_filled or item.is_written
        }
        self._written = {
            write.detail for path in paths for write in path.effects if write.op == values.SET_FIELD
        }

    def flow_lookup(self, path: Straight) -> tuple[int, Value] | None:
        """The first in a table that packets fill, and its place, if it finds an entry."""
        for place, access in path.accesses.items():
            step = self._footprint.steps[path.trace[place]]
            if access.op == values.LOOKUP and self._footprint.items[step.item].is_filled:
                return None if step.kind == steps.ABSENT else (place, access)
        return None

    def at_install(self, path: Straight) -> tuple[set[Value], list[Guard]]:
        """The values and the guards that no packet on this path need work out."""
        if (found := self.flow_lookup(path)) is None:
            return set(), []
        place, entry = found
        steady = self._steady(path, entry)
        # Where paths differ in their key, the guards before the lookup are what chooses it.
        first = 1 if self._share_a_key(path.family, entry) else place
        guards = [each for each in path.guards if each.place >= first and each.condition in steady]
        early = [each.condition for each in path.guards if each.place < first]
        return steady - {*needed_by([entry, *early])}, guards

    def _steady(self, path: Straight, entry: Value) -> set[Value]:
        steady = {entry, *(value for leaf in entry.operands for value in _told_by(leaf))}
        roots = [*(guard.condition for guard in path.guards), *path.effects]
        for value in needed_by(roots):
            if all(each in steady for each in value.operands) and self._keeps(value, entry):
                steady.add(value)
        return steady

    def _keeps(self, value: Value, entry: Value) -> bool:
        """Whether it is steady if its operands are."""
        if value.op in (values.FIELD, values.KEY) and value.operands[0] is entry:
            return value.detail not in self._written
        if value.op in (values.FIELD, values.KEY, values.REGISTER, values.LOOKUP, values.COUNT):
            return value.detail[0] not in self._changing
        return value.op in values.PURE or value.op == values.CONSTANT

    def _share_a_key(self, family: str, entry: Value) -> bool:
        lookups = [self.flow_lookup(path) for path in self._paths if path.family == family]
        return all(
            found and found[1].operands == entry.operands and found[1].detail[0] is entry.detail[0]
            for found in lookups
        )


def _told_by(value: Value) -> Iterator[Value]:
    """It, and the operands that can be worked out from it."""
    yield value
    unknown = [each for each in value.operands if each.number is None]
    if len(unknown) != 1 or value.op not in ("+", "-", "^", "|"):
        return
    (operand,), (number,) = unknown, (each.detail for each in value.operands if each not in unknown)
    is_below = operand.bounds and operand.bounds.low >= 0 and operand.bounds.high < number & -number
    if value.op != "|" or is_below:
        yield from _told_by(operand)
