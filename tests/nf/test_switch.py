import pytest
from scapy.layers.l2 import Dot1Q, Ether

from dataplane import LateenError
from dataplane.testing import Harness
from tests.support.outside import ROOT, lateen_json

A, B, C, EVERYONE = *(f"02:00:00:00:00:0{n}" for n in (1, 2, 3)), "ff:ff:ff:ff:ff:ff"
VLANS = [
    {"id": 10, "untagged": [1, 2], "tagged": ["trunk"]},
    {"id": 20, "untagged": "3", "tagged": "trunk"},
]
PORTS = [1, 2, 3, "trunk", "monitor"]


def frame(src, dst, vlan=None, **tag):
    if vlan is None:
        return Ether(src=src, dst=dst, type=0x88B5) / bytes(50)
    return Ether(src=src, dst=dst) / Dot1Q(vlan=vlan, type=0x88B5, **tag) / bytes(50)


def left(result):
    return {port: bytes(only) for port, (only,) in result.by_port.items()}


def test_it_floods_until_it_has_learnt_and_again_once_that_has_aged(target):
    nf = Harness.on_ports([1, 2, 3], "switch", target=target, ageing=10)
    assert left(nf.send(frame(A, B, 7), port=1)) == dict.fromkeys((2, 3), bytes(frame(A, B, 7)))
    assert set(nf.send(frame(B, A), port=2).by_port) == {1}
    assert nf.send(frame(C, A), port=1).reason == "same port"
    nf.wait(6)
    assert set(nf.send(frame(A, B), port=3).by_port) == {2}
    nf.wait(6)
    assert set(nf.send(frame(A, B), port=3).by_port) == {1, 2}
    assert set(nf.send(frame(B, A), port=2).by_port) == {3}
    assert [row["port"] for row in nf.nf.report()["addresses"]] == [3, 2]


def test_vlans_are_kept_apart_and_tagged_on_the_trunk(target):
    nf = Harness.on_ports(PORTS, "switch", target=target, vlans=VLANS, mirror="monitor", mirrored=1)
    plain, tagged = (bytes(frame(A, EVERYONE, vlan)) for vlan in (None, 10))
    assert left(nf.send(plain, port=1)) == {2: plain, 4: tagged, 5: plain}
    assert left(nf.send(frame(B, A, 10), port=4)) == {1: bytes(frame(B, A))}
    assert left(nf.send(frame(B, A, 20), port=4)) == {3: bytes(frame(B, A))}
    assert left(nf.send(frame(C, B, 0, prio=5), port=3)) == {4: bytes(frame(C, B, 20, prio=5))}
    refused = [(frame(B, A), 4), (frame(B, A, 30), 4), (frame(A, B, 20), 2)]
    assert {nf.send(each, port=port).reason for each, port in refused} == {"not in the VLAN"}
    assert nf.send(plain, port=5).reason == "from the mirror port"


def test_a_full_table_floods_and_a_mirror_truncates():
    nf = Harness.on_ports(PORTS, "switch", addresses=1, mirror=5, mirror_length=20)
    nf.send(frame(A, B), port=1), nf.send(frame(B, A), port=2)
    result = nf.send(frame(A, B), port=1)
    assert set(result.by_port) == {2, 3, 4, 5} and result.copies[0].data == bytes(frame(A, B))[:20]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mirror": "span"}, "no port `span`. The ports are 1, 2, 3, 4 .trunk., 5 .monitor."),
        ({"vlans": VLANS, "mirror": 3}, "cannot be in a VLAN"),
        ({"vlans": [*VLANS, {"id": 30, "untagged": 1}]}, "untagged in one VLAN"),
        ({"mirrored": 1}, "need a `mirror`"),
    ],
)
def test_a_mistake_is_named(settings, message):
    with pytest.raises(LateenError, match=message):
        Harness.on_ports(PORTS, "switch", **settings)


@pytest.mark.parametrize(("target", "key"), [("xdp", "offload"), ("doca", "switch")])
def test_explain_names_the_line_that_floods(target, key):
    on_host = lateen_json("explain", "switch", "--target", target)[key]["on_host"]
    (place,) = on_host["the host copies and recirculates packets"]
    lines = (ROOT / "nf/switch.py").read_text().splitlines()
    assert "vlans.send" in lines[int(place.removeprefix("switch.py:")) - 1]
