"""librdkafka's mock cluster, with a client of it. It keeps about 5 MB in a partition."""

import ctypes
import json
import sys
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

library = ctypes.CDLL(
    next(Path(sys.prefix).glob("lib/*/site-packages/confluent_kafka.libs/librdkafka*"))
)
library.rd_kafka_new.restype = library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
library.rd_kafka_conf_new.restype = ctypes.c_void_p
quiet = ctypes.c_void_p(library.rd_kafka_conf_new())
library.rd_kafka_conf_set(quiet, b"log_level", b"0", None, ctypes.c_size_t(0))
handle = ctypes.c_void_p(
    library.rd_kafka_new(0, quiet, ctypes.create_string_buffer(256), ctypes.c_size_t(256))
)
cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(handle, 1))
library.rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 0)
address = library.rd_kafka_mock_cluster_bootstraps(cluster).decode()
port = int(address.split(":")[1])
settings = {"bootstrap.servers": address, "log_level": 0}
partitions = {}
taken = {}


def advertise(front):
    """Tells clients that the broker is at this port."""
    library.rd_kafka_mock_broker_set_host_port(cluster, 1, b"127.0.0.1", int(front))


def set_up(is_up):
    (library.rd_kafka_mock_broker_set_up if is_up else library.rd_kafka_mock_broker_set_down)(
        cluster, 1
    )


def fail(api_key, *codes):
    library.rd_kafka_mock_push_request_errors(
        cluster, ctypes.c_int16(api_key), ctypes.c_size_t(len(codes)), *codes
    )


def create(topic, count=1):
    library.rd_kafka_mock_topic_create(cluster, topic.encode(), count, 1)
    partitions[topic] = count


def send(topic, messages):
    """Each message is the keyword arguments of one call."""
    advertise(port)
    producer = Producer(settings)
    for index, message in enumerate(messages):
        producer.produce(topic, partition=index % partitions[topic], **message)
    assert producer.flush(30) == 0


def put(topic, lines):
    send(topic, [{"value": line} for line in lines.splitlines()])


def read(topic):
    """The messages that no earlier call has returned."""
    advertise(port)
    consumer = Consumer(
        {**settings, "group.id": "test", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
    )
    unread = set(range(partitions[topic]))
    consumer.assign(
        [TopicPartition(topic, number, taken.get((topic, number), 0)) for number in unread]
    )
    messages = []
    while unread:
        message = consumer.poll(30)
        if message.error() is None:
            messages.append(message)
            taken[topic, message.partition()] = message.offset() + 1
        elif message.error().code() == KafkaError._PARTITION_EOF:
            unread.discard(message.partition())
    consumer.close()
    return messages


def take(topic):
    return "".join(message.value().decode() + "\n" for message in read(topic))


def describe(topic):
    described = [
        [message.partition(), message.key(), message.headers(), message.value()]
        for message in read(topic)
    ]
    return json.dumps(described, default=bytes.decode, separators=(",", ":"))
