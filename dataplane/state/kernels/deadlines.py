"""Finding expired entries without slowing lookups down.

A lookup only stamps its entry with the time. A tree over the slots holds, for each group of them,
a time before which none can expire. When that time comes the group is read again, and either an
entry has expired or the time moves on. Nodes hold NEVER less the time, so zeroed memory is an
empty tree.
"""

from dataplane.language.bits import MILLISECOND
from dataplane.language.state.entries import FOREVER
from dataplane.native.arithmetic import larger
from dataplane.native.intrinsics import load64, load_signed32, store64
from dataplane.native.marks import inline
from dataplane.state.arena import FANOUT, NEXT_EXPIRY, NOW, Geometry

NEVER = (1 << 63) - 1


@inline
def urgency_of(t: Geometry, entry: int) -> int:
    idle = load_signed32(entry, t.idle)
    if idle <= 0 or idle == FOREVER:
        return 0
    return NEVER - load64(entry, t.seen) - idle * MILLISECOND


@inline
def schedule(s: int, t: Geometry, entry: int, slot: int) -> None:
    """Take in an entry's deadline, which may be sooner than it was."""
    urgency, tree = urgency_of(t, entry), s + t.tree
    node = t.inner_nodes + slot // FANOUT
    while urgency > load64(tree, 8 * node):
        store64(tree, 8 * node, urgency)
        if node == 0:
            note_next_expiry(s, t)
            break
        node = (node - 1) // FANOUT


@inline
def note_next_expiry(s: int, t: Geometry) -> None:
    soonest = NEVER - load64(s, t.tree)
    if soonest < load64(s, NEXT_EXPIRY):
        store64(s, NEXT_EXPIRY, soonest)


@inline
def next_expired(s: int, t: Geometry) -> int:
    """The entry whose deadline passed first, the lowest slot among equals, or 0.

    The tree forgets it, so the caller must remove it.
    """
    tree = s + t.tree
    while load64(tree, 0) >= NEVER - load64(s, NOW):
        bound, node = load64(tree, 0), 0
        while node < t.inner_nodes:
            node = FANOUT * node + 1
            while load64(tree, 8 * node) != bound:
                node += 1
        first = s + t.entries + t.stride * FANOUT * (node - t.inner_nodes)
        expired = rest = 0
        for place in range(FANOUT):
            urgency = urgency_of(t, first + t.stride * place)
            if urgency == bound and expired == 0:
                expired = first + t.stride * place
            else:
                rest = larger(rest, urgency)
        _relax(tree, node, rest)
        if expired:
            return expired
    return 0


@inline
def _relax(tree: int, node: int, urgency: int) -> None:
    store64(tree, 8 * node, urgency)
    while node:
        node = (node - 1) // FANOUT
        most = 0
        for child in range(1, FANOUT + 1):
            most = larger(most, load64(tree, 8 * (FANOUT * node + child)))
        store64(tree, 8 * node, most)
