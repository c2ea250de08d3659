"""The forests' scorer. numba compiles it, in another process."""

from dataplane.native.arithmetic import add, smaller
from dataplane.native.intrinsics import load32, load64, load_signed32, one_if, stack_words
from dataplane.native.marks import inline, native

__all__ = ["sum_paths"]

# So many rows stay in the first cache while every tree is walked.
_BLOCK = 64


@native
def sum_paths(trees: int, shape: int, rows: int, count: int, sums: int) -> int:
    """A tree is complete: node n has a column's offset and a limit, and children 2n and 2n + 1.

    A leaf has a path's length. `shape` has the trees, their depth and a row's bytes. `count` is a
    multiple of eight.
    """
    tree_count, depth, width = load64(shape, 0), load64(shape, 8), load64(shape, 16)
    while count:
        block, tree, left = smaller(count, _BLOCK), trees, tree_count
        while left:
            done = block
            while done:
                done -= 8
                _walk(tree, depth, rows + done * width, width, sums + 8 * done)
            tree += 16 << depth
            left -= 1
        rows, sums, count = rows + block * width, sums + 8 * block, count - block
    return 0


@inline
def _walk(tree: int, depth: int, row: int, width: int, sums: int) -> None:
    """Eight rows at once, since each step of one must wait for its last."""
    nodes = stack_words(8)
    nodes[0] = nodes[1] = nodes[2] = nodes[3] = nodes[4] = nodes[5] = nodes[6] = nodes[7] = 1
    while depth:
        lane = one_if(0)
        while lane < 8:
            node = nodes[lane]
            value = load_signed32(row + lane * width, load32(tree, 8 * node))
            nodes[lane] = 2 * node + one_if(value > load_signed32(tree, 8 * node + 4))
            lane += 1
        depth -= 1
    lane = one_if(0)
    while lane < 8:
        add(sums, 8 * lane, load64(tree, 8 * nodes[lane]))
        lane += 1
