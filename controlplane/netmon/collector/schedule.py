"""What a node probes. However large the cluster is, that is little at a time."""

from collections.abc import Iterable, Sequence

#: Its successors in a ring, which it keeps; and others, which change with each turn.
STEADY, VISITED = 4, 4
TURN_SECONDS = 10
#: The most nodes that check Services and DNS at a time.
CHECKERS = 50


def peers_of(place: int, nodes: Sequence[str], now: float, suspects: Iterable[str]) -> list[str]:
    """`place` is its own among the nodes. Visits last while their links are suspect."""
    others = len(nodes) - 1
    if others <= STEADY + VISITED:
        return [*nodes[:place], *nodes[place + 1 :]]
    # Spread round the ring, so that they are not all in its own rack.
    steady = [1 + number * (others // STEADY) for number in range(STEADY)]
    # Nodes take their turns at different moments.
    turn = int(now / TURN_SECONDS + place / len(nodes))
    visited = (1 + (turn * VISITED + number) % others for number in range(VISITED))
    first, last = ([nodes[(place + step) % len(nodes)] for step in s] for s in (steady, visited))
    return list(dict.fromkeys([*first, *suspects, *last]))[: STEADY + VISITED]


def checks_servers(place: int, nodes: int, now: float) -> bool:
    return (place + int(now / TURN_SECONDS) * CHECKERS) % nodes < CHECKERS
