"""kafka-python as a program of clients_test.go."""

import signal
import sys
import threading

from kafka import KafkaConsumer, KafkaProducer


def produce(addresses: str, topic: str) -> None:
    producer = KafkaProducer(bootstrap_servers=addresses.split(","))
    lines = (line.rstrip(b"\n").split(b"\t") for line in sys.stdin.buffer)
    for outcome in [producer.send(topic, key=key, value=value) for key, value in lines]:
        outcome.get()
    producer.close()


def consume(addresses: str, topic: str, group: str) -> None:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=addresses.split(","),
        group_id=group,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
    )
    while not stop.is_set():
        polled = consumer.poll(timeout_ms=200)
        for records in polled.values():
            for r in records:
                print(r.partition, r.offset, r.key.decode(), r.value.decode(), sep="\t", flush=True)
        if polled:
            consumer.commit()
    consumer.close()


if __name__ == "__main__":
    {"produce": produce, "consume": consume}[sys.argv[1]](*sys.argv[2:])
