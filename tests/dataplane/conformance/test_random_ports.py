import os
import random

import pytest

from dataplane.language.port_map import PortMap
from dataplane.loading import catalog
from tests.support import random_packets, sources
from tests.support.conformance import assert_conforms
from tests.support.random_ports import CHOICES, COPIES, EGRESS, PORTS, source
from tests.support.thorough import IS_THOROUGH

FIRST, LAST = map(int, os.environ.get("LATEEN_SEEDS", "1-3" if IS_THOROUGH else "1-1").split("-"))
SEEDS = range(FIRST, LAST + 1)


def conforms(folder, seed, text, **targets):
    function, rng = sources.load(folder, text), random.Random(seed)
    frames = random_packets.frames(seed, 2500)
    frames = [frame._replace(port=int(rng.choice(PORTS))) for frame in frames]
    ports = PortMap(PORTS, is_closed=True)
    return assert_conforms(
        lambda: catalog.instantiate(function, function.Config(), ports), frames, **targets
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_copies_are_the_same_on_every_target(seed, tmp_path):
    """A third of the steps at a time, which compiles far sooner than all."""
    steps = [CHOICES[seed % len(CHOICES)], COPIES[0], *COPIES[1 + seed % 3 :: 3]]
    text = source(seed, steps, [EGRESS[0], *EGRESS[1 + seed % 3 :: 3]])
    fates = conforms(tmp_path, seed, text, on_nic=20, is_large=True, also={"nfp": 20, "doca": 1})
    assert sum(len(fate[-1]) for fate in fates if isinstance(fate[-1], list)) > 500


@pytest.mark.parametrize("seed", SEEDS)
def test_nic_tiers_choose_ports(seed, tmp_path):
    fates = conforms(
        tmp_path, seed, source(seed, CHOICES), on_nic=500, also={"nfp": 500, "doca": 5}
    )
    assert "no such port" in fates
