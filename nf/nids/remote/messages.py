"""Windows and findings, as proto/lateen/v1/detector.proto has them."""

from typing import Any

import numpy as np

from lateen import LateenError
from nf.nids.features import OF_DESTINATIONS, OF_FLOWS, Window
from nf.nids.model import METHODS, Finding, Model, TopFeature
from nf.nids.remote import detector_pb2 as pb
from nf.nids.sampler import MOST_DESTINATIONS, MOST_FLOWS

#: Seconds in which a detector must answer.
TIMEOUT = 1
#: Of the features.
VERSION = 1


def question(window: Window, method: str) -> pb.Window:
    arrays = {name: array.tobytes() for name, array in vars(window).items()}
    return pb.Window(version=VERSION, method=method, **arrays)


def answer(model: Model, asked: pb.Window) -> pb.Findings:
    if asked.version != VERSION or asked.method not in METHODS:
        raise LateenError(f"this detector takes version {VERSION}, and {' or '.join(METHODS)}")
    answered = pb.Findings(id=asked.id)
    for row, score, threshold, top_features in model.detector(asked.method).detect(_window(asked)):
        told = [pb.Standout(**feature._asdict()) for feature in top_features]
        answered.findings.add(row=row, score=score, threshold=threshold, standouts=told)
    return answered


def findings_in(answered: pb.Findings, window: Window) -> list[Finding]:
    if any(f.row >= len(window.destinations) + len(window.blocks) for f in answered.findings):
        raise LateenError("the detector names a destination that it was not shown")
    return [
        Finding(
            f.row,
            f.score,
            f.threshold,
            [TopFeature(s.feature, s.value, s.usual) for s in f.standouts],
        )
        for f in answered.findings
    ]


def _window(asked: pb.Window) -> Window:
    def array(content: bytes, kind: str, most: int, *width: int) -> Any:
        if len(content) % (4 * int(np.prod(width))):
            raise LateenError("a window's arrays must have whole rows")
        rows = np.frombuffer(content, kind).reshape(-1, *width)
        if len(rows) > most or not ((rows >= 0) & np.isfinite(rows)).all():
            raise LateenError(f"a window's arrays have at most {most:,} rows, of counts")
        return rows

    window = Window(
        array(asked.destinations, "<f4", MOST_DESTINATIONS, len(OF_DESTINATIONS)),
        array(asked.flows, "<f4", MOST_FLOWS, len(OF_FLOWS)),
        array(asked.owners, "<i4", MOST_FLOWS),
        array(asked.weights, "<f4", MOST_FLOWS),
        array(asked.blocks, "<f4", MOST_DESTINATIONS),
    )
    is_even = len(window.flows) == len(window.owners) == len(window.weights)
    if not is_even or window.owners.max(initial=-1) >= len(window.destinations):
        raise LateenError("each of a window's flows needs a weight and a destination")
    return window
