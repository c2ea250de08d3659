"""`--in` and `--out`, in a replay and in an injection."""

import random

import pytest
from scapy.layers.l2 import Ether
from scapy.utils import rdpcap, wrpcap, wrpcapng

import lateen
from dataplane.ports.batch import Batch, Frame
from dataplane.ports.merging import merged
from tests.support import outside, sources
from tests.support.daemons import running_daemon
from tests.support.outside import lateen_error, lateen_json
from tests.support.packets import udp

A, B = (f"02:00:00:00:00:0{n}" for n in (1, 2))


def at(time, packet):
    packet.time = time
    return packet


def frame(src, dst, text):
    return Ether(src=src, dst=dst, type=0x88B5) / text.encode().ljust(50)


def texts(path):
    return [packet.load.decode().strip() for packet in rdpcap(str(path))]


@pytest.fixture
def captures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wrpcap("a.pcap", [at(1, frame(A, B, "first")), at(3, frame(A, B, "third"))])
    wrpcapng("b.pcapng", [at(2, frame(B, A, "second")), at(4, frame(B, B, "to itself"))])
    return "--in", "left=a.pcap", "--in", "7=b.pcapng", "--out", "7=7.pcap", "--out", "x=x.pcapng"


def test_inputs_are_merged_by_time_and_the_accounts_balance(captures, tmp_path):
    more = "-o", "all.pcap", "--trace", 1, "--report", "page.html", "--dropped", "lost.pcapng"
    result = lateen_json("replay", "switch", *captures, *more)
    assert (result["packets"], result["forwarded"], result["drops"]) == (4, 3, {"same port": 1})
    assert (result["ports"], result["copies"]) == ({"1": 1, "3": 1, "7": 2}, 1)
    assert (texts("7.pcap"), texts("x.pcapng")) == (["first", "third"], ["first"])
    assert texts("all.pcap") == ["first", "first", "second", "third"]
    assert [packet.time for packet in rdpcap("7.pcap")] == [1, 3]
    (trace,) = result["traces"]
    assert (trace["ingress_port"], trace["egress_port"], trace["copies"][0]["port"]) == (1, 7, 3)
    assert "left by each port" in (tmp_path / "page.html").read_text()
    text = outside.lateen("replay", "switch", *captures, "--trace", 1, "--target", "python").stdout
    assert b"verdict: forward by port 7" in text and b"left by port 3" in text


@pytest.mark.parametrize("name", ["a.pcap", "b.pcapng"])
def test_copies_are_written_in_the_captures_own_format(captures, name):
    outputs = {2: "2.pcap", 3: "3.pcap"}
    result = lateen.replay("switch", name, output=f"all-{name}", outputs=outputs, target="python")
    assert result.copies > 0 and len(texts(f"all-{name}")) == sum(result.ports.values())
    assert texts(f"all-{name}")[:2] == [texts(name)[0]] * 2


def test_an_nf_that_chooses_no_port_is_a_bump_in_the_wire(tmp_path):
    host, server = ("10.0.0.2", 5000), ("198.51.100.2", 53)
    replies = [at(2, udp(server, ("203.0.113.1", 5000))), at(3, udp(host, server))]
    wrpcap(str(inside := tmp_path / "in.pcap"), [at(1, udp(host, server))])
    wrpcap(str(beyond := tmp_path / "out.pcap"), replies)
    inputs = {"inside": inside, "Outside": beyond}
    result = lateen.replay(
        "nat", settings={"public": "203.0.113.1"}, inputs=inputs, target="python"
    )
    assert (result.ports, result.drops) == ({"1": 1, "2": 1}, {"spoofed source": 1})


BEACON = """
class Beacon(Controller):
    def tick(self, now):
        self.runtime.send(bytes(12) + b"\\x88\\xb5tick", 2)
        self.runtime.send(bytes(60), 9)

class Own(NetworkFunction):
    def make_controller(self):
        return Beacon(self)

    def process(self, packet):
        return forward()
"""


def test_a_controllers_packets_take_their_place_in_time(captures, tmp_path):
    function = sources.load(tmp_path, BEACON)
    result = lateen.replay(function, "a.pcap", outputs={2: "2.pcap"}, target="python")
    assert texts("2.pcap") == ["tick", "first", "tick", "tick", "third"]
    assert (result.packets, result.drops, result.ports["2"]) == (8, {"no such port": 3}, 5)


def test_merging_is_a_stable_sort_however_the_inputs_are_cut():
    rng, inputs, expected = random.Random(1), [], []
    for port in range(3):
        times = sorted(rng.randrange(200) for _ in range(500))
        frames = [Frame(b"%d %d" % (port, n), time) for n, time in enumerate(times)]
        cuts = sorted(rng.sample(range(500), 9))
        parts = zip([0, *cuts], [*cuts, 500], strict=True)
        inputs.append((port, [Batch.of(frames[start:stop]) for start, stop in parts]))
        expected += ((frame.time, port, frame.data) for frame in frames)
    found = [(p.time, p.ingress, p.data) for batch in merged(inputs) for p in batch]
    assert found == sorted(expected, key=lambda packet: packet[:2])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("switch --in a.pcap", "takes PORT=FILE"),
        ("switch --in 600=a.pcap", "from 0 to 511"),
        ("switch a.pcap --in 1=b.pcapng", "--in PORT=a.pcap"),
        ("switch a.pcap --out 2=x.pcap --out 02=y.pcap", "two files"),
        ("switch --in 1=a.pcap --out 2=a.pcap", "is an input too"),
        ("passthrough a.pcap --out 2=x.pcap --out 3=y.pcap", "two ports, not 3"),
    ],
)
def test_a_mistake_is_named(captures, words, message):
    assert message in lateen_error("replay", *words.split())


def test_an_injection_has_ports_too(captures):
    with running_daemon() as daemon:
        daemon.client.deploy("switch", "nf", {"mirror": 5})
        words = "--in", "1=a.pcap", "--in", "2=b.pcapng", "--out", "2=2.pcap", "--out", "5=5.pcap"
        result = lateen_json("inject", "nf", *words, "--address", daemon.address)
        assert (result["ports"], result["copies"]) == ({"1": 1, "2": 2, "5": 4}, 4)
        assert (texts("2.pcap"), len(texts("5.pcap"))) == (["first", "third"], 4)
        assert "by its number" in lateen_error(
            "inject", "nf", *captures, "--address", daemon.address
        )
        (sent,) = daemon.client.inject("nf", [frame(B, A, "more")], port=2)
        assert (sent.port, [copy.port for copy in sent.copies]) == (1, [5])
        counters = daemon.client.counters("nf")
        assert (counters.packets, counters.forwarded, counters.copies) == (5, 4, 5)


@pytest.mark.thorough
def test_a_switch_forgets_what_an_update_has_taken_out_of_its_vlan():
    with running_daemon() as daemon:
        client = daemon.client
        client.deploy("switch", "nf", {"vlans": [{"id": 5, "untagged": [1, 2]}]})
        for port, station in enumerate((A, B), 1):
            assert client.inject("nf", [frame(station, "ff:ff:ff:ff:ff:ff", "")], port=port)[0].port
        client.update("nf", {"vlans": [{"id": 5, "untagged": [1]}, {"id": 6, "untagged": [2]}]})
        assert [entry["value.port"] for entry in client.table("nf", "addresses")] == ["1"]
        assert client.inject("nf", [frame(A, B, "")], port=1)[0].reason == "no port to copy to"
