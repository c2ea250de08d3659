import os

import pytest

from tests.support import random_nfs, random_packets, sources
from tests.support.conformance import assert_conforms
from tests.support.thorough import IS_THOROUGH

# For a longer search: LATEEN_SEEDS=100-400
FIRST, LAST = map(int, os.environ.get("LATEEN_SEEDS", "1-6" if IS_THOROUGH else "1-2").split("-"))
# Each NF has a part that any NIC can do, so every NIC must complete some packets.
IS_SEARCH = "LATEEN_SEEDS" in os.environ
ON_NIC, IN_SWITCH = (1, 1) if IS_SEARCH else (10, 5)


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_a_random_nf_does_the_same_on_each_target_as_in_python(seed, tmp_path):
    function = sources.load(tmp_path, random_nfs.source(seed))
    assert_conforms(
        lambda: function(function.Config()),
        random_packets.frames(seed, 700),
        on_nic=ON_NIC,
        is_large=True,
        also={"doca": IN_SWITCH} | ({"nfp": ON_NIC} if seed % 3 == 1 or IS_SEARCH else {}),
    )
