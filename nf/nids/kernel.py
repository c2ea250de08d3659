"""The forests' scorer. numba compiles it, in another process."""

from lateen.native import add, inline, load32, load64, native, one_if, smaller, stack_words

__all__ = ["sum_paths"]

# So many rows stay in the first cache while every tree is walked.
_BLOCK = 128


@native
def sum_paths(nodes: int, shape: int, rows: int, count: int, sums: int) -> int:
    """`nodes` has three arrays of words: steps, columns' offsets, and the leaves' path lengths.

    `shape` has the numbers of nodes and of trees, their depth and a row's bytes. The roots are the
    first nodes. The rows come in groups of eight, a column at a time.
    """
    size, trees = 8 * load64(shape, 0), load64(shape, 8)
    depth, width = load64(shape, 16), load64(shape, 24)
    while count:
        block, root = smaller(count, _BLOCK), trees
        while root:
            done, root = block, root - 1
            while done:
                done -= 8
                _walk(nodes, size, root, depth, rows + done * width, sums + 8 * done)
        rows, sums, count = rows + block * width, sums + 8 * block, count - block
    return 0


@inline
def _walk(steps: int, size: int, root: int, depth: int, group: int, sums: int) -> None:
    """Eight rows at once, since each step of one must wait for its last.

    A step has the next node above its limit. A greater value borrows, and gets the one before.
    """
    at = stack_words(8)
    at[0] = at[1] = at[2] = at[3] = at[4] = at[5] = at[6] = at[7] = root
    while depth:
        lane = one_if(0)
        while lane < 8:
            value = load32(group + 4 * lane, load64(steps + size, 8 * at[lane]))
            at[lane] = load64(steps, 8 * at[lane]) - value >> 32
            lane += 1
        depth -= 1
    lane = one_if(0)
    while lane < 8:
        add(sums, 8 * lane, load64(steps + 2 * size, 8 * at[lane]))
        lane += 1
