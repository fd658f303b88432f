package main

import (
	"context"
	"errors"
	"log"
	"time"

	"github.com/segmentio/kafka-go"
)

type withKafkaGo struct{}

func (withKafkaGo) produce(addrs []string, topic string, messages []message) error {
	// By default a Writer ignores keys and asks for no acknowledgement.
	writer := &kafka.Writer{Addr: kafka.TCP(addrs...), Topic: topic, Balancer: &kafka.Hash{}, RequiredAcks: kafka.RequireAll}
	var batch []kafka.Message
	for _, m := range messages {
		batch = append(batch, kafka.Message{Key: []byte(m.key), Value: []byte(m.value)})
	}
	return errors.Join(writer.WriteMessages(context.Background(), batch...), writer.Close())
}

func (withKafkaGo) consume(ctx context.Context, addrs []string, topic, group string) error {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: addrs, Topic: topic, GroupID: group,
		MaxWait:     time.Second, // a rebalance waits for the fetches in flight
		ErrorLogger: log.Default(),
	})
	for {
		m, err := reader.ReadMessage(ctx) // commits it too
		if ctx.Err() != nil {
			return reader.Close()
		}
		if err != nil {
			return errors.Join(err, reader.Close())
		}
		printRecord(m.Partition, m.Offset, m.Key, m.Value)
	}
}
