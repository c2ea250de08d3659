"""Telling that traffic is no longer what a plan was made for."""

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
