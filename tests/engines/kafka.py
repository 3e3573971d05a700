"""librdkafka's mock cluster on loopback, and Quix applications that run on it."""

import contextlib
import json
import signal
from unittest import mock

from confluent_kafka import Consumer, Producer, TopicPartition
from quixstreams import Application
from quixstreams.models.topics import TopicAdmin, TopicConfig

from tests.engines.common import PATIENCE

PARTITIONS = 4  # what the mock cluster gives every topic


class Cluster:
    """It lives inside a producer, for as long as this object does."""

    def __init__(self):
        self._producer = Producer({"test.mock.num.brokers": 1, "log_level": 3})
        (broker,) = self._producer.list_topics(timeout=PATIENCE).brokers.values()
        self.address = f"{broker.host}:{broker.port}"

    def send(self, topic, events, key=lambda event: event["unique_id"]):
        for event in events:
            self._producer.produce(topic, json.dumps(event), key(event))
        assert self._producer.flush(PATIENCE) == 0

    def send_bytes(self, topic, value, key):
        self._producer.produce(topic, value, key)
        assert self._producer.flush(PATIENCE) == 0

    def read(self, topic):
        """Every message of a topic, one partition after another."""
        settings = {"group.id": "reader", "enable.partition.eof": True}
        consumer = Consumer({"bootstrap.servers": self.address, **settings})
        values = []
        with contextlib.closing(consumer):
            for partition in range(PARTITIONS):
                consumer.assign([TopicPartition(topic, partition, 0)])
                while not (message := consumer.poll(PATIENCE)).error():
                    values.append(json.loads(message.value()))
        return values


@contextlib.contextmanager
def application(address, state_dir, **settings):
    """A real Application. Only its look at topic settings is replaced: the mock has none."""
    producer = Producer({"bootstrap.servers": address})

    def inspect_topics(self, topic_names, timeout=None):
        for name in topic_names:
            producer.list_topics(name, timeout=PATIENCE)  # creates it
        return {name: TopicConfig(PARTITIONS, 1, {"retention.ms": "-1"}) for name in topic_names}

    usual = {
        "consumer_group": "test",
        "auto_offset_reset": "earliest",
        "auto_create_topics": False,
        "consumer_poll_timeout": 0.1,
        "consumer_extra_config": {"session.timeout.ms": 6_000, "heartbeat.interval.ms": 1_000},
        "loglevel": "WARNING",
    }
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with mock.patch.object(TopicAdmin, "inspect_topics", inspect_topics):
            yield Application(address, state_dir=state_dir, **usual | settings)
    finally:
        for number, handler in handlers.items():  # Application.run leaves its own behind
            signal.signal(number, handler)
