"""`lateen calibrate`, with few cases and one round. Its figures are not tested."""

import json
from functools import partial

import pytest

from testbed.bench.planning.loads import Load
from testbed.calibration import calibrating, samples
from testbed.commands.calibrate import calibrate
from tests.support.dpdk import need_dpdk
from tests.support.outside import lateen_json, need_bpf

FEW = {
    "ROUNDS": 1,
    "DPDK_ROUNDS": 1,
    "SOFT_CASES": [("passthrough", Load(1000)), ("limiter", Load(1000))],
    "XDP_CASES": [("limiter", Load(1000))],
}


def predicted_rate(device):
    return lateen_json("plan", "limiter", "--device", device)["predicted_pps"]


@pytest.mark.usefixtures("every_core")
def test_plans_are_made_for_the_devices_that_it_writes(tmp_path, monkeypatch, capsys):
    need_dpdk()
    need_bpf()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    built_in = {name: predicted_rate(name) for name in ("soft", "xdp", "dpdk")}
    for name, value in FEW.items():
        monkeypatch.setattr(calibrating, name, value)
    monkeypatch.setattr(samples, "on_dpdk", partial(samples.on_dpdk, length=1 << 16))

    calibrate(as_json=True)

    assert json.loads(capsys.readouterr().out)["devices"].keys() == built_in.keys()
    for name, rate in built_in.items():
        assert 0 < predicted_rate(name) != rate
