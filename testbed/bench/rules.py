"""`bench firewall`: new flows against 10,000 rules, beside 10."""

import logging
import statistics
from collections.abc import Iterator
from dataclasses import replace
from ipaddress import IPv4Network
from typing import Any

import numpy as np

from dataplane import Protocol, targets
from nf.firewall import Firewall
from testbed.bench.framing import trace_of
from testbed.bench.ring import Ring
from testbed.bench.rows import Row
from testbed.frames import Column, Flows

log = logging.getLogger("lateen")

FEW, MANY = 10, 10_000
FLOWS = 1 << 19
ROUNDS = 5

# Hosts, subnets and wildcards; single ports, ranges and any.
_SRC_LENGTHS = (0, 8, 16, 16, 20, 24, 24, 24, 28, 32, 32)
_DST_LENGTHS = (16, 20, 24, 24, 24, 27, 28, 32, 32, 32)
_PORT_COUNTS = (1, 1, 1, 1, 1, 10, 100, 1000, 1 << 16)


def run(quick: bool) -> Iterator[Row]:
    many, flows = (100, 4096) if quick else (MANY, FLOWS)
    for action, verb in (("allow", "allowed"), ("deny", "denied"))[: 1 if quick else 2]:
        log.info("Measuring new flows that are %s.", verb)
        cases = [_Case(count, action, flows) for count in (many, FEW)]
        rates = [[case.rate() for case in cases] for _ in range(1 if quick else ROUNDS)]
        ours, peer = map(statistics.median, zip(*rates, strict=True))
        yield Row(f"{many:,} rules, new flows {verb}", ours, peer, f"{FEW} rules", "M flows/s")


class RandomRules:
    def __init__(self, count: int, action: str) -> None:
        self.random = random = np.random.default_rng(count)
        sources, servers = (_prefixes(random, n, count) for n in (_SRC_LENGTHS, _DST_LENGTHS))
        widths = random.choice(_PORT_COUNTS, count)
        ports = random.integers((1 << 16) - widths + 1), widths
        self.spans = sources, servers, ports
        self.protocols = random.choice([Protocol.TCP, Protocol.UDP], count)
        self.rules: list[dict[str, Any]] = [
            {
                "action": action,
                "src": _network(sources, number),
                "dst": _network(servers, number),
                "protocol": int(self.protocols[number]),
                "dst_port": f"{ports[0][number]}-{ports[0][number] + widths[number] - 1}",
            }
            for number in range(count)
        ]


class _Case:
    """Half of the flows are drawn from the rules, and half at random, to meet the default."""

    def __init__(self, count: int, action: str, flows: int) -> None:
        made = RandomRules(count, action)
        random, protocols = made.random, made.protocols
        settings = {"rules": made.rules, "default": action, "connections": 2 * flows}
        self._nf = Firewall(Firewall.Config.model_validate(settings))
        self._engine = targets.start(self._nf)
        self._engine.claim_memory()
        self._ring = Ring(self._engine, drops=action == "deny")

        chosen = random.integers(count, size=flows)
        src, dst, port = (
            first[chosen] + random.integers(size[chosen]) for first, size in made.spans
        )
        matching = Flows(src, dst, random.integers(1 << 16, size=flows), port, protocols[chosen])
        unmatched = replace(matching, dst=random.integers(1 << 32, size=flows))
        drawn = trace_of(matching.replaced(random.random(flows) < 0.5, unmatched))
        self._trace = random.permutation(np.unique(drawn, axis=0))

    def rate(self) -> float:
        # The last round's connections expire before the clock starts.
        self._engine.advance(self._ring.wait(30 * 86400))
        before = self._judged
        rate = self._ring.play(self._trace)
        if self._judged - before != len(self._trace):
            raise AssertionError("the flows were not new")
        return rate

    @property
    def _judged(self) -> int:
        return sum(self._nf.hits[rule].packets for rule in range(len(self._nf.hits)))


def _prefixes(
    random: np.random.Generator, lengths: tuple[int, ...], count: int
) -> tuple[Column, Column]:
    """Each one's first address and size."""
    sizes = 1 << 32 - random.choice(lengths, count)
    return random.integers(1 << 32, size=count) & -sizes, sizes


def _network(prefixes: tuple[Column, Column], number: int) -> IPv4Network:
    first, size = (int(column[number]) for column in prefixes)
    return IPv4Network((first, 33 - size.bit_length()))
