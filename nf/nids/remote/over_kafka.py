"""A detector behind Kafka: windows go to one topic, and findings come back on another."""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from lateen import LateenError
from nf.nids.features import Window
from nf.nids.model import Finding, Model
from nf.nids.remote import detector_pb2 as pb
from nf.nids.remote import messages
from nf.nids.remote.kafka_clients import Clients, kafka

log = logging.getLogger("lateen")

WINDOWS, FINDINGS = "lateen.nids.windows", "lateen.nids.findings"
_GROUP = "lateen-nids"
#: Seconds in which a cluster must answer, and take a detector in. A group waits for a member that
#: was killed, by Kafka's default for 45 s.
_ANSWERING, _JOINING = 20, 120


class KafkaDetector:
    def __init__(self, address: str, method: str, config: str | None) -> None:
        self._address, self._method, self._asked = address, method, 0
        self._name = uuid.uuid4().hex
        self._clients = Clients(address, f"{_GROUP}-{self._name}", config)
        self._consumer = self._clients.consumer
        self._is_listening = False

    def detect(self, window: Window) -> list[Finding]:
        self._asked += 1
        asked = messages.question(window, self._method)
        asked.id = self._asked
        try:
            self._listen()
            self._clients.send(WINDOWS, asked.SerializeToString(), self._name)
            return messages.findings_in(self._answer(), window)
        except (kafka.KafkaException, BufferError, DecodeError, TimeoutError):
            raise self._clients.explained(f"no detector answers through {self._address}") from None

    def _listen(self) -> None:
        if not self._is_listening:
            topic = self._clients.producer.list_topics(FINDINGS, messages.TIMEOUT).topics[FINDINGS]
            parts = [kafka.TopicPartition(FINDINGS, number) for number in topic.partitions]
            # An offset of "the end" would be looked up later, perhaps after the first answer.
            for part in parts:
                part.offset = self._consumer.get_watermark_offsets(part, messages.TIMEOUT)[1]
            self._consumer.assign(parts)
            self._is_listening = bool(parts)

    def _answer(self) -> pb.Findings:
        deadline = time.monotonic() + messages.TIMEOUT
        while (left := deadline - time.monotonic()) > 0:
            message = self._consumer.poll(left)
            if message is not None and message.key() == self._name.encode():
                answered = pb.Findings.FromString(message.value() or b"")
                if answered.id == self._asked:
                    return answered
        raise TimeoutError


@contextmanager
def serving(model: Model, address: str, config: Path | None) -> Iterator[None]:
    """Detectors share the windows out among them, as one consumer group."""
    clients = Clients(address, _GROUP, config)
    try:
        clients.producer.list_topics(WINDOWS, _ANSWERING)
    except kafka.KafkaException:
        raise clients.explained(f"{address} does not answer") from None
    joined, stopping = threading.Event(), threading.Event()

    def serve() -> None:
        with closing(clients.consumer) as consumer:
            consumer.subscribe([WINDOWS], on_assign=lambda *_: joined.set())
            while not stopping.is_set():
                if (message := consumer.poll(0.1)) is not None and not message.error():
                    _reply(model, message, clients)

    (thread := threading.Thread(target=serve)).start()
    try:
        if not joined.wait(_JOINING):
            raise clients.explained(
                f"{address} lacks the topic {WINDOWS}, or keeps us out of its group"
            )
        yield
    finally:
        stopping.set()
        thread.join()


def _reply(model: Model, message: Any, clients: Clients) -> None:
    try:
        answered = messages.answer(model, pb.Window.FromString(message.value() or b""))
        clients.send(FINDINGS, answered.SerializeToString(), message.key())
    except (LateenError, DecodeError, BufferError) as error:
        log.warning("a window went unanswered: %s", error)
