import os

import pytest

from tests.support import random_edits, random_packets, sources
from tests.support.conformance import assert_conforms
from tests.support.thorough import IS_THOROUGH, thorough

FIRST, LAST = map(int, os.environ.get("LATEEN_SEEDS", "1-3" if IS_THOROUGH else "1-1").split("-"))
EDITS = random_edits.EDITS


def conforms(folder, seed, edits, **targets):
    function = sources.load(folder, random_edits.source(seed, edits))
    frames = random_packets.frames(seed, 2500)
    return assert_conforms(lambda: function(function.Config()), frames, **targets)


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_edits_do_the_same_on_the_host_and_doca_as_in_python(seed, tmp_path):
    """A third of them at a time, which compiles far sooner than all."""
    assert "cannot resize" in conforms(tmp_path, seed, EDITS[seed % 3 :: 3], also={"doca": 5})


@pytest.mark.parametrize("edit", [EDITS[0], *thorough(*EDITS[1:])])
def test_an_edit_does_the_same_on_xdp_and_nfp(edit, tmp_path):
    """They have room for one at a time."""
    conforms(tmp_path, 1, [edit], on_nic=50, is_large=True, also={"nfp": 50})
