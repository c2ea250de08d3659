"""The benchmarks run, and check their own output. Their figures are not tested."""

import subprocess

import numpy as np
import pytest

from testbed.bench import nat
from testbed.traffic import Traffic
from tests.support.outside import lateen_json, need, need_program


def assert_well_formed(rows):
    assert rows
    for row in rows:
        assert {"case", "ours", "peer", "peer_name", "ratio"} <= row.keys()
        faster = row["ours"] / row["peer"]
        assert row["ratio"] == pytest.approx(
            1 / faster if row["unit"] in ("s", "bytes") else faster, rel=0.05
        )


def test_bench_nat():
    need_program("pkg-config")
    need(subprocess.run(["pkg-config", "--exists", "libdpdk"]).returncode == 0, "DPDK")
    assert_well_formed(lateen_json("bench", "nat", "--quick")["rows"])


def test_bench_file():
    need_program("tcprewrite")
    assert_well_formed(lateen_json("bench", "file", "--quick")["rows"])


def test_bench_startup():
    assert_well_formed(lateen_json("bench", "startup", "--quick")["rows"])


def test_a_contender_that_does_nothing_is_caught():
    class Idle:
        def process(self, batch):
            pass

    with pytest.raises(AssertionError, match="not public"):
        nat._Contender(Idle(), Traffic(packets=9, flows=9).numbered_flows(np.arange(9)))
