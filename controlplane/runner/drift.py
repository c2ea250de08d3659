"""Telling, once for each episode, that a deployment's traffic has left its plan."""

from collections.abc import Callable

from dataplane.planner.drift import drift
from dataplane.planner.plan import Signs


class DriftWatch:
    def __init__(self, expected: Signs | None, tell: Callable[[str, str], None]) -> None:
        self._tell = tell
        self.expect(expected)

    def expect(self, expected: Signs | None) -> None:
        self.expected, self.finding = expected, ""
        # An empty NIC takes some packets to fill, whatever the traffic.
        self._is_warm = False

    def see(self, signs: Signs) -> None:
        finding = self.expected and self._is_warm and drift(self.expected, signs)
        if finding and not self.finding:
            self._tell("drift", finding)
        elif self.finding and not finding:
            self._tell("drift_ended", "traffic is as planned again")
        self.finding, self._is_warm = finding or "", True
