from hashlib import blake2b
from itertools import count

import pytest

from dataplane import Maglev, u32


def by_the_paper(size, members):
    """Two balancers must agree on every slot, even if they are of different releases."""
    slots, heaviest, turns = [0] * size, max(weight for _, weight in members.values()), []
    for number, (name, weight) in sorted(members.items(), key=lambda member: member[1]):
        skip, offset = divmod(int.from_bytes(blake2b(name.encode(), digest_size=16).digest()), size)
        turns.append((number, weight, count(offset, skip % (size - 1) + 1)))
    for round_number in count():
        for number, weight, preferences in turns:
            if 0 not in slots:
                return slots
            if round_number * weight % heaviest < weight:
                slots[next(p for p in preferences if not slots[p % size]) % size] = number + 1


@pytest.mark.parametrize("size", [2, 13, 1009])
@pytest.mark.parametrize("weights", [[1], [1] * 8, [5, 1, 0, 65535, 300]])
def test_members_take_turns_by_weight(size, weights):
    members = {3 * n: (f"10.0.0.{9 - n}:80", weight) for n, weight in enumerate(weights)}
    maglev = Maglev(u32, size)
    maglev.fill(0, members)
    assert list(maglev._slots) == by_the_paper(size, members)
