"""The Kafka cluster that librdkafka has built in. It speaks the real protocol, on loopback."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def cluster() -> Iterator[str]:
    """Its address."""
    from confluent_kafka import Producer

    owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = owner.list_topics(timeout=10).brokers.values()
    yield f"kafka://{broker.host}:{broker.port}"
