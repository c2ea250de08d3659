import math
from collections import Counter

from dataplane import Flow, address, targets
from dataplane.testing import Harness
from nf.sketch import Sketch
from testbed import frames
from testbed.traffic import Traffic
from tests.support.packets import udp


def test_estimates_keep_their_bound_and_the_heaviest_flows_are_found():
    sketch, truth, mapped = (
        Sketch(Sketch.Config(depth=5, width=2048)),
        Counter(),
        address("0.0.0.0"),
    )
    engine = targets.start(sketch)
    for batch in Traffic(packets=200_000, flows=20_000, zipf=1.0).batches():
        columns = vars(frames.flows_of(frames.frame_array(batch))).values()
        truth.update(zip(*(column.tolist() for column in columns), strict=True))
        engine.process(batch)
    counts = {
        Flow(mapped | a, mapped | b, *rest): n for (a, b, *rest), n in truth.most_common(2000)
    }
    errors = [sketch.estimate(flow) - count for flow, count in counts.items()]
    assert min(errors) >= 0
    assert sum(error > math.e * 200_000 / 2048 for error in errors) <= len(errors) * math.exp(-5)
    heaviest = [row["flow"] for row in sketch.report()["heaviest flows"]]
    assert set(heaviest) == set(map(str, list(counts)[:10]))
    assert heaviest[0] == str(next(iter(counts)))


def test_a_late_flow_takes_the_place_of_the_lightest():
    sketch = Harness(Sketch, top=2, unit="bytes")
    for port, size in ((1, 338), (2, 38), (3, 38), (3, 38)):
        sketch.send(udp(("fd00::1", port), ("2001:db8::1", 53), bytes(size)))
    assert sketch.nf.report()["heaviest flows"] == [
        {"flow": "udp [fd00::1]:1 > [2001:db8::1]:53", "bytes (estimated)": 400},
        {"flow": "udp [fd00::1]:3 > [2001:db8::1]:53", "bytes (estimated)": 200},
    ]
