"""Telling that traffic is no longer what a plan was made for."""

from collections.abc import Callable

from dataplane.planner.plan import Signs

#: Over fewer packets than this, a difference may be chance.
FEWEST_PACKETS = 20_000

#: Each sign's description and format, and the differences that count: absolute, and as a ratio.
_SIGNS = {
    "nic_share": ("the share of packets that the NIC completes", ".0%", 0.1, 1.0),
    "first_hits": ("the share of lookups that a table's fastest place serves", ".0%", 0.15, 1.0),
    "new_entries": ("the number of new entries for each packet", ".3f", 0.02, 2.0),
    "size": ("the mean packet size", ".0f", 16, 1.5),
}


def drift(expected: Signs, seen: Signs) -> str | None:
    found = []
    for name, (description, form, least, ratio) in _SIGNS.items():
        planned, now = getattr(expected, name), getattr(seen, name)
        if planned is None or now is None:
            continue
        if abs(now - planned) > least and max(now, planned) > ratio * min(now, planned):
            found.append(f"{description} is {now:{form}}, not {planned:{form}}")
    return f"traffic has drifted from the plan: {'; '.join(found)}" if found else None


class DriftWatch:
    """It tells of each episode once."""

    def __init__(self, emit: Callable[[str, str], None]) -> None:
        self._emit = emit
        self.expect(None)

    def expect(self, expected: Signs | None) -> None:
        self.expected, self.finding = expected, ""
        # An empty NIC takes some packets to fill, whatever the traffic.
        self._is_warm = False

    def see(self, signs: Signs) -> None:
        finding = self.expected and self._is_warm and drift(self.expected, signs)
        if finding and not self.finding:
            self._emit("drift", finding)
        elif self.finding and not finding:
            self._emit("drift_ended", "traffic is as planned again")
        self.finding, self._is_warm = finding or "", True
