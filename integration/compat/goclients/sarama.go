package main

import (
	"context"
	"errors"
	"log"
	"sync"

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
	return consumeClaims(ctx, addrs, topic, group, s.config(), claimPrinter{})
}

func (s withSarama) copy(ctx context.Context, addrs []string, topic, group, target string) error {
	config := s.config()
	config.Net.MaxOpenRequests = 1
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.Transaction.ID = group
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	config.Consumer.Offsets.AutoCommit.Enable = false
	producer, err := sarama.NewSyncProducer(addrs, config)
	if err != nil {
		return err
	}
	copier := &claimCopier{producer: producer, group: group, target: target}
	return errors.Join(consumeClaims(ctx, addrs, topic, group, config, copier), producer.Close())
}

func consumeClaims(ctx context.Context, addrs []string, topic, group string, config *sarama.Config, handler sarama.ConsumerGroupHandler) error {
	consumer, err := sarama.NewConsumerGroup(addrs, group, config)
	if err != nil {
		return err
	}
	// Consume returns at each rebalance.
	for err == nil && ctx.Err() == nil {
		err = consumer.Consume(ctx, []string{topic}, handler)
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

type claimCopier struct {
	claimPrinter
	group, target string

	mu       sync.Mutex // claims take turns at the producer
	producer sarama.SyncProducer
}

func (c *claimCopier) ConsumeClaim(_ sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		c.mu.Lock()
		err := c.transact(m, m.Value, m.Offset+1, c.producer.CommitTxn)
		if err == nil {
			err = c.transact(m, []byte("aborted"), m.Offset+1001, c.producer.AbortTxn)
		}
		c.mu.Unlock()
		if err != nil {
			log.Fatal(err) // sarama would only log it, and consume the record again
		}
		printRecord(int(m.Partition), m.Offset, m.Key, m.Value)
	}
	return nil
}

func (c *claimCopier) transact(m *sarama.ConsumerMessage, value []byte, next int64, end func() error) error {
	if err := c.producer.BeginTxn(); err != nil {
		return err
	}
	message := &sarama.ProducerMessage{Topic: c.target, Partition: m.Partition, Key: sarama.ByteEncoder(m.Key), Value: sarama.ByteEncoder(value)}
	if _, _, err := c.producer.SendMessage(message); err != nil {
		return err
	}
	offsets := map[string][]*sarama.PartitionOffsetMetadata{m.Topic: {{Partition: m.Partition, Offset: next, LeaderEpoch: -1}}}
	if err := c.producer.AddOffsetsToTxn(offsets, c.group); err != nil {
		return err
	}
	return end()
}
