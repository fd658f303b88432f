package main

import (
	"context"
	"errors"
	"log"

	"github.com/IBM/sarama"
)

// withSarama sends the requests that a release of Kafka takes.
type withSarama struct{ release sarama.KafkaVersion }

func (s withSarama) config() *sarama.Config {
	sarama.Logger = log.Default()
	config := sarama.NewConfig()
	config.Version = s.release
	config.Producer.Return.Successes = true
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	return config
}

func (s withSarama) produce(addrs []string, topic string, messages []message) error {
	producer, err := sarama.NewSyncProducer(addrs, s.config())
	if err != nil {
		return err
	}
	var batch []*sarama.ProducerMessage
	for _, m := range messages {
		batch = append(batch, &sarama.ProducerMessage{Topic: topic, Key: sarama.StringEncoder(m.key), Value: sarama.StringEncoder(m.value)})
	}
	return errors.Join(producer.SendMessages(batch), producer.Close())
}

func (s withSarama) consume(ctx context.Context, addrs []string, topic, group string) error {
	consumer, err := sarama.NewConsumerGroup(addrs, group, s.config())
	if err != nil {
		return err
	}
	// Consume returns at each rebalance.
	for err == nil && ctx.Err() == nil {
		err = consumer.Consume(ctx, []string{topic}, claimPrinter{})
	}
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, consumer.Close())
}

type claimPrinter struct{}

func (claimPrinter) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (claimPrinter) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (claimPrinter) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		printRecord(int(m.Partition), m.Offset, m.Key, m.Value)
		session.MarkMessage(m, "")
	}
	return nil
}
