"""A detector behind Kafka: windows go to one topic, and findings come back on another."""

import logging
import re
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from google.protobuf.message import DecodeError

from lateen import LateenError
from lateen.rpc import host_and_port
from nf.nids.features import Window
from nf.nids.model import Finding, Model
from nf.nids.remote import detector_pb2 as pb
from nf.nids.remote import messages

try:
    import confluent_kafka as kafka
except ImportError:
    raise LateenError("Kafka needs an extra: pip install 'lateen[kafka]'") from None

log = logging.getLogger("lateen")

WINDOWS, FINDINGS = "lateen.nids.windows", "lateen.nids.findings"
_GROUP = "lateen-nids"
#: Seconds in which a cluster must take a detector in.
_JOINING = 30


class KafkaDetector:
    def __init__(self, address: str, method: str) -> None:
        self._address, self._method, self._asked = address, method, 0
        self._name = uuid.uuid4().hex
        self._producer, self._consumer = _clients(address, f"{_GROUP}-{self._name}")
        self._is_listening = False

    def detect(self, window: Window) -> list[Finding]:
        self._asked += 1
        asked = messages.question(window, self._method)
        asked.id = self._asked
        try:
            self._listen()
            self._producer.produce(WINDOWS, asked.SerializeToString(), self._name)
            return messages.findings_in(self._answer(), window)
        except (kafka.KafkaException, BufferError, DecodeError, TimeoutError):
            raise LateenError(f"no detector answers through {self._address}") from None

    def _listen(self) -> None:
        if not self._is_listening:
            topic = self._producer.list_topics(FINDINGS, messages.TIMEOUT).topics[FINDINGS]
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
                answered = pb.Findings.FromString(message.value())
                if answered.id == self._asked:
                    return answered
        raise TimeoutError


@contextmanager
def serving(model: Model, address: str) -> Iterator[None]:
    """Detectors share the windows out among them, as one consumer group."""
    producer, consumer = _clients(address, _GROUP)
    joined, stopping = threading.Event(), threading.Event()

    def serve() -> None:
        with closing(consumer):
            consumer.subscribe([WINDOWS], on_assign=lambda *_: joined.set())
            while not stopping.is_set():
                if (message := consumer.poll(0.1)) is not None and not message.error():
                    _reply(model, message, producer)

    (thread := threading.Thread(target=serve)).start()
    try:
        if not joined.wait(_JOINING):
            raise LateenError(f"{address} does not answer, or lacks the topic {WINDOWS}")
        yield
    finally:
        stopping.set()
        thread.join()


def _reply(model: Model, message: Any, producer: Any) -> None:
    try:
        answered = messages.answer(model, pb.Window.FromString(message.value() or b""))
        producer.produce(FINDINGS, answered.SerializeToString(), message.key())
    except (LateenError, DecodeError, BufferError) as error:
        log.warning("a window went unanswered: %s", error)


def _clients(address: str, group: str) -> tuple[Any, Any]:
    brokers = re.sub(r"(?i)^kafka:(//)?", "", address.strip()).rstrip("/").split(",")
    servers = ",".join("{}:{}".format(*host_and_port(broker.strip())) for broker in brokers)
    common: dict[str, Any] = {"bootstrap.servers": servers, "log_level": 0}
    common |= {"socket.nagle.disable": True, "allow.auto.create.topics": True}
    sending = {"linger.ms": 0, "acks": 1, "message.timeout.ms": 1000 * messages.TIMEOUT}
    receiving = {"group.id": group, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
    return kafka.Producer(common | sending), kafka.Consumer(common | receiving)
