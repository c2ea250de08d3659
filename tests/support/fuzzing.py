"""Seeded damage. For a longer search, LATEEN_FUZZ_SECONDS gives each test that time."""

import itertools
import os
import random
import time

_EDGES = (0, 1, 3, 4, 8, 12, 0x7F, 0x80, 0xFF, 0xFFFF, 1 << 19, 1 << 24, 1 << 31, (1 << 32) - 4)


def rounds(usual):
    """Each round's chance. A failure's output ends with its seed."""
    seconds = float(os.environ.get("LATEEN_FUZZ_SECONDS", 0))
    deadline = time.monotonic() + seconds
    for seed in itertools.count():
        try:
            yield random.Random(seed)
        except GeneratorExit:
            print("seed", seed)
            raise
        if seed >= usual and time.monotonic() > deadline:
            print(seed, "rounds")
            return


def damaged(chance, content, places=None):
    """With `places`, it is changed only there, and mostly keeps its length."""
    data = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 4])):
        at = chance.choice(places) if places else chance.randrange(len(data) + 1)
        kind, size = chance.randrange(20), chance.choice([1, 2, 4, 8])
        if kind < 8:
            edge = chance.choice(_EDGES) - chance.randrange(2)
            order, at = chance.choice(["little", "big"]), at - at % min(size, 4)
            data[at : at + size] = (edge % 256**size).to_bytes(size, order)
        elif kind < 14 and at < len(data):
            data[at] ^= 1 << chance.randrange(8)
        elif kind < 17 or (places and kind < 19):
            data[at : at + size] = chance.randbytes(size)
        elif kind < 19:
            other = chance.randrange(len(data) + 1)
            data[at : at + chance.randrange(2) * 4 * size] = data[
                other : other + 4 * chance.randrange(20)
            ]
        else:
            del data[at:]
    return bytes(data)
