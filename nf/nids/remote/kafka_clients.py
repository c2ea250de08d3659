"""A producer and a consumer, with the user's own librdkafka properties."""

import re
from pathlib import Path
from typing import Any

from lateen import LateenError
from lateen.rpc import host_and_port
from nf.nids.remote.messages import TIMEOUT

try:
    import confluent_kafka as kafka
except ImportError:
    raise LateenError("Kafka needs an extra: pip install 'lateen[kafka]'") from None

__all__ = ["Clients", "kafka"]

_LARGEST_FILE = 1 << 20
_COMMON = {"log_level": 0, "socket.nagle.disable": True, "allow.auto.create.topics": True}
_SENDING = {"linger.ms": 0, "acks": 1, "message.timeout.ms": 1000 * TIMEOUT}
#: A detector that is killed keeps its share of the windows until its session ends.
_RECEIVING = {"enable.auto.commit": False, "fetch.wait.max.ms": 10, "session.timeout.ms": 10_000}


class Clients:
    def __init__(self, address: str, group: str, config: str | Path | None) -> None:
        brokers = re.sub(r"(?i)^kafka:(//)?", "", address.strip()).rstrip("/").split(",")
        servers = ",".join("{}:{}".format(*host_and_port(broker.strip())) for broker in brokers)
        given = _properties_in(Path(config).expanduser()) if config else {}
        own: dict[str, Any] = given | {"bootstrap.servers": servers, "error_cb": self._note}
        #: librdkafka's last word on a broker, such as why it refused us.
        self.problem = ""
        try:
            self.producer = kafka.Producer(_COMMON | _SENDING | own)
            self.consumer = kafka.Consumer(_COMMON | _RECEIVING | own | {"group.id": group})
        except (kafka.KafkaException, TypeError, ValueError) as error:
            cause = error.args[0].str() if isinstance(error, kafka.KafkaException) else error
            raise LateenError(f"{config}: {cause}") from None

    def send(self, topic: str, value: bytes, key: str | bytes | None) -> None:
        # A message keeps its place in the queue until its delivery has been polled for.
        self.producer.poll(0)
        self.producer.produce(topic, value, key)

    def explained(self, message: str) -> LateenError:
        self.producer.poll(0)
        return LateenError(f"{message} ({self.problem})" if self.problem else message)

    def _note(self, error: Any) -> None:
        if error.code() != kafka.KafkaError._ALL_BROKERS_DOWN:
            self.problem = error.str()


def _properties_in(path: Path) -> dict[str, str]:
    """Lines of NAME=VALUE, as kcat reads. No message quotes one, since it may hold a password."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise LateenError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise LateenError(f"{path} is not UTF-8 text") from None
    if len(text) > _LARGEST_FILE:
        raise LateenError(f"{path}: a Kafka config file has at most {_LARGEST_FILE >> 20} MiB")
    properties = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if match := re.fullmatch(r"([\w.]+)\s*[=:]\s*(.*)", line):
            properties[match[1].lower()] = match[2]
        elif line and line[0] not in "#!":
            raise LateenError(f"{path}:{number}: expected NAME=VALUE")
    return properties
