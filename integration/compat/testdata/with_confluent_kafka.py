"""confluent-kafka as a program of clients_test.go."""

import signal
import sys
import threading

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer


def produce(addresses: str, topic: str) -> None:
    def check(error: KafkaError | None, _: Message) -> None:
        if error:
            raise KafkaException(error)

    producer = Producer({"bootstrap.servers": addresses})
    for line in sys.stdin:
        key, value = line.rstrip("\n").split("\t")
        producer.produce(topic, key=key, value=value, on_delivery=check)
    producer.flush()


def consume(addresses: str, topic: str, group: str, *settings: str) -> None:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    consumer = Consumer({
        "bootstrap.servers": addresses,
        "group.id": group,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "check.crcs": True,
        **dict(setting.split("=") for setting in settings),
    })
    consumer.subscribe([topic])
    while not stop.is_set():
        records = consumer.consume(100, timeout=0.2)
        for r in records:
            if r.error():
                raise KafkaException(r.error())
            print(r.partition(), r.offset(), r.key().decode(), r.value().decode(), sep="\t", flush=True)
        if records:
            consumer.commit(asynchronous=False)
    consumer.close()


if __name__ == "__main__":
    {"produce": produce, "consume": consume}[sys.argv[1]](*sys.argv[2:])
