"""confluent-kafka as a program of clients_test.go."""

import signal
import sys
import threading
from collections.abc import Iterator

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition


def produce(addresses: str, topic: str) -> None:
    def check(error: KafkaError | None, _: Message) -> None:
        if error:
            raise KafkaException(error)

    producer = Producer({"bootstrap.servers": addresses})
    for line in sys.stdin:
        key, value = line.rstrip("\n").split("\t")
        producer.produce(topic, key=key, value=value, on_delivery=check)
    producer.flush()


def subscribe(addresses: str, topic: str, group: str, *settings: str) -> Consumer:
    consumer = Consumer({
        "bootstrap.servers": addresses,
        "group.id": group,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "check.crcs": True,
        **dict(setting.split("=") for setting in settings),
    })
    consumer.subscribe([topic])
    return consumer


def polls(consumer: Consumer) -> Iterator[list[Message]]:
    """Prints and yields records until SIGTERM, and then closes the consumer."""
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    while not stop.is_set():
        records = consumer.consume(100, timeout=0.2)
        for r in records:
            if r.error():
                raise KafkaException(r.error())
            print(r.partition(), r.offset(), r.key().decode(), r.value().decode(), sep="\t", flush=True)
        if records:
            yield records
    consumer.close()


def consume(addresses: str, topic: str, group: str, *settings: str) -> None:
    consumer = subscribe(addresses, topic, group, *settings)
    for _ in polls(consumer):
        consumer.commit(asynchronous=False)


def copy(addresses: str, topic: str, group: str, target: str) -> None:
    producer = Producer({"bootstrap.servers": addresses, "transactional.id": group})
    producer.init_transactions()
    consumer = subscribe(addresses, topic, group, "isolation.level=read_committed")
    for records in polls(consumer):
        for commit in True, False:
            producer.begin_transaction()
            for r in records:
                producer.produce(target, partition=r.partition(), key=r.key(), value=r.value() if commit else b"aborted")
            producer.flush()
            last = {r.partition(): r.offset() for r in records}
            offsets = [TopicPartition(topic, p, offset + (1 if commit else 1001)) for p, offset in last.items()]
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
            if commit:
                producer.commit_transaction()
            else:
                producer.abort_transaction()


if __name__ == "__main__":
    {"produce": produce, "consume": consume, "copy": copy}[sys.argv[1]](*sys.argv[2:])
