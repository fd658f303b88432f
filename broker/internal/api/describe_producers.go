// DescribeProducers, version 0.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
)

const (
	// maxDescribedProducers bounds a response. A short request can name a busy partition many times.
	maxDescribedProducers = 1 << 20
	// producerBytes is about what one takes in the answer.
	producerBytes = 128
)

func (c *call) describeProducers(_ context.Context, req *kmsg.DescribeProducersRequest, resp *kmsg.DescribeProducersResponse) {
	room := maxDescribedProducers
	for _, t := range req.Topics {
		out := kmsg.DescribeProducersResponseTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			p, err := kmsg.DescribeProducersResponseTopicPartition{Partition: index}, meta.Refuse(kerr.InvalidRequest, "ask for fewer partitions")
			if room > 0 {
				p.ActiveProducers, err = c.producersOf(t.Topic, index)
			}
			if !c.hold(producerBytes * len(p.ActiveProducers)) {
				return
			}
			p.ErrorCode, p.ErrorMessage = c.explain(err)
			out.Partitions, room = append(out.Partitions, p), room-len(p.ActiveProducers)
		}
		resp.Topics = append(resp.Topics, out)
	}
}

func (c *call) producersOf(topic string, index int32) (active []kmsg.DescribeProducersResponseTopicPartitionActiveProducer, err error) {
	if err := meta.CheckName(topic); err != nil {
		return nil, err
	}
	if err := c.client.Check(acl.Read, acl.Topic(topic)); err != nil {
		return nil, err
	}
	partition, err := c.replicas.Partition(topic, index)
	if err != nil {
		return nil, err
	}
	producers, err := partition.Producers()
	for _, p := range producers {
		active = append(active, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: p.ID, ProducerEpoch: int32(p.Epoch), LastSequence: p.LastSequence, LastTimestamp: p.LastTimestamp,
			CoordinatorEpoch: p.CoordinatorEpoch, CurrentTxnStartOffset: p.First,
		})
	}
	return active, err
}
