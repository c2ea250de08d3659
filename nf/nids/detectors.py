"""Where an NF's windows are scored: in its own process, or by `lateen nids serve`."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from lateen import LateenError
from nf.nids.features import Window
from nf.nids.model import Finding, Model
from nf.nids.nids import Nids

if TYPE_CHECKING:
    from lateen.rpc import Tls

log = logging.getLogger("lateen")

#: Seconds for which a detector is left alone after a failure.
_REST = 2


class Detector(Protocol):
    def detect(self, window: Window) -> list[Finding]: ...


def _is_kafka(address: str, tls: object, kafka_config: object) -> bool:
    """Neither transport may seem to be secured by the other's options."""
    is_kafka = address.strip().lower().startswith("kafka:")
    if is_kafka and tls and not kafka_config:
        log.warning("Kafka ignores the TLS files: it takes its own from a Kafka config file.")
    if kafka_config and not is_kafka:
        raise LateenError(f"a Kafka config file goes with kafka://BROKER, not `{address}`")
    return is_kafka


def detector_for(config: Nids.Config) -> Detector:
    """Nothing is asked of a remote detector yet."""
    if config.model and config.detector:
        raise LateenError("nids takes a `model` or a `detector`, not both")
    if config.model:
        detector = Model.read(config.model).detector(config.method)
        detector.prepare()
        return detector
    if not config.detector:
        raise LateenError(
            "nids needs a model. Make one from benign traffic, with "
            "`lateen nids train CAPTURE -o MODEL`, and add --set model=MODEL."
        )
    if _is_kafka(
        config.detector, config.tls_cert or config.tls_key or config.tls_ca, config.kafka_config
    ):
        from nf.nids.remote.over_kafka import KafkaDetector

        return KafkaDetector(config.detector, config.method, config.kafka_config)
    from lateen.rpc import Tls
    from nf.nids.remote.over_grpc import GrpcDetector

    pem = (
        Path(file) if file else None for file in (config.tls_cert, config.tls_key, config.tls_ca)
    )
    try:
        return GrpcDetector(config.detector, Tls.of(*pem), config.method)
    except LateenError as error:
        # Here they are settings, and not options.
        raise LateenError(str(error).replace("--tls-", "tls_")) from None


def serving(
    model: Model, address: str, tls: "Tls | None", kafka_config: Path | None = None
) -> AbstractContextManager[None]:
    model.forest.prepare()
    if _is_kafka(address, tls, kafka_config):
        from nf.nids.remote import over_kafka

        return over_kafka.serving(model, address, kafka_config)
    from nf.nids.remote import over_grpc

    return over_grpc.serving(model, address, tls)


class Supervised:
    """A detector that is down finds nothing."""

    def __init__(self, detector: Detector, emit: Callable[[str, str, bool], None]) -> None:
        self._detector, self._emit, self._retry_at = detector, emit, 0.0
        #: Why it is down, or nothing.
        self.problem = ""

    def detect(self, window: Window) -> list[Finding]:
        if time.monotonic() < self._retry_at:
            return []
        try:
            findings = self._detector.detect(window)
        except LateenError as error:
            if not self.problem:
                self._emit("detector_down", f"new attacks go unnoticed: {error}", True)
            self.problem, self._retry_at = str(error), time.monotonic() + _REST
            return []
        if self.problem:
            self.problem = ""
            self._emit("detector_up", "the detector answers again", False)
        return findings
