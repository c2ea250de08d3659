"""Where an NF's windows are judged: in its own process, or by `lateen nids serve`."""

import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from controlplane.addresses import Tls
from controlplane.nids.features import Window
from controlplane.nids.model import Finding, Model
from controlplane.nids.sentry import Tell
from dataplane import LateenError
from nf.nids import Nids

#: Seconds for which a detector is left alone after a failure.
_REST = 2


class Judge(Protocol):
    def judge(self, window: Window) -> list[Finding]: ...


def _is_kafka(address: str) -> bool:
    return address.strip().lower().startswith("kafka:")


def judge_for(config: Nids.Config, files: Mapping[str, bytes] = {}) -> Judge:
    """`files` stand in for those on disk. Nothing is asked of a remote detector yet."""
    if config.model and config.detector:
        raise LateenError("nids takes a `model` or a `detector`, not both")
    if config.model:
        name = config.model
        model = Model.decode(files[name], name) if name in files else Model.read(name)
        detector = model.detector(config.method)
        detector.prepare()
        return detector
    if not config.detector:
        raise LateenError(
            "nids needs a model. Make one from benign traffic, with "
            "`lateen nids train CAPTURE -o MODEL`, and add --set model=MODEL."
        )
    if _is_kafka(config.detector):
        from controlplane.nids.remote.over_kafka import KafkaJudge

        return KafkaJudge(config.detector, config.method)
    from controlplane.nids.remote.over_grpc import GrpcJudge

    pem = (
        Path(file) if file else None for file in (config.tls_cert, config.tls_key, config.tls_ca)
    )
    try:
        return GrpcJudge(config.detector, Tls.of(*pem), config.method)
    except LateenError as error:
        # Here they are settings, and not options.
        raise LateenError(str(error).replace("--tls-", "tls_")) from None


def serving(model: Model, address: str, tls: Tls | None) -> AbstractContextManager[None]:
    model.forest.prepare()
    if _is_kafka(address):
        from controlplane.nids.remote import over_kafka

        return over_kafka.serving(model, address)
    from controlplane.nids.remote import over_grpc

    return over_grpc.serving(model, address, tls)


class Forgiving:
    """A detector that is down finds nothing."""

    def __init__(self, judge: Judge, tell: Tell) -> None:
        self._judge, self._tell, self._retry_at = judge, tell, 0.0
        #: Why it is down, or nothing.
        self.problem = ""

    def judge(self, window: Window) -> list[Finding]:
        if time.monotonic() < self._retry_at:
            return []
        try:
            findings = self._judge.judge(window)
        except LateenError as error:
            if not self.problem:
                self._tell("detector_down", f"new attacks go unnoticed: {error}")
            self.problem, self._retry_at = str(error), time.monotonic() + _REST
            return []
        if self.problem:
            self.problem = ""
            self._tell("detector_up", "the detector answers again")
        return findings
