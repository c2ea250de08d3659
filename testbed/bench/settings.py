"""Large settings, as people would write them."""

import random


def firewall(count: int) -> str:
    """Rules with mixed prefix lengths and port ranges."""
    draw, lines = random.Random(count), ["rules:"]
    for _ in range(count):
        src, dst = (_prefix(draw, lengths) for lengths in ((8, 16, 24, 24, 32), (16, 24, 28, 32)))
        port = draw.randrange(1, 60_000)
        lines += [
            f"  - action: {draw.choice(('allow', 'deny'))}",
            f"    src: {src}",
            f"    dst: {dst}",
            f"    protocol: {draw.choice(('tcp', 'udp'))}",
            f"    dst_port: {draw.choice((port, port, f'{port}-{port + 100}'))}",
        ]
    return "\n".join(lines)


def services(count: int) -> str:
    """With 8 backends each."""
    lines = ["services:"]
    for number in range(count):
        high, low = divmod(number, 250)
        backends = ", ".join(f"10.{high}.{low}.{host}:8080" for host in range(1, 9))
        lines += [
            f"  - vip: 198.18.{high}.{low + 1}",
            "    port: 80",
            f"    backends: [{backends}]",
        ]
    return "\n".join(lines)


def _prefix(draw: random.Random, lengths: tuple[int, ...]) -> str:
    length = draw.choice(lengths)
    first = draw.getrandbits(length) << 32 - length
    return f"{'.'.join(map(str, first.to_bytes(4)))}/{length}"
