// DeleteRecords, versions 0 to 2.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
)

func (c *call) deleteRecords(ctx context.Context, req *kmsg.DeleteRecordsRequest, resp *kmsg.DeleteRecordsResponse) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout(req.TimeoutMillis))
	defer cancel()
	// Of two offsets for one partition the last counts, as in Kafka.
	last := make(map[topicPartition]int64)
	for _, t := range req.Topics {
		for _, in := range t.Partitions {
			last[topicPartition{t.Topic, in.Partition}] = in.Offset
		}
	}
	for _, t := range req.Topics {
		out := kmsg.DeleteRecordsResponseTopic{Topic: t.Topic}
		for _, in := range t.Partitions {
			in.Offset = last[topicPartition{t.Topic, in.Partition}]
			start, err := c.deleteBefore(ctx, t.Topic, in)
			if err != nil {
				start = -1
			}
			out.Partitions = append(out.Partitions, kmsg.DeleteRecordsResponseTopicPartition{
				Partition: in.Partition, LowWatermark: start, ErrorCode: c.code(err),
			})
		}
		resp.Topics = append(resp.Topics, out)
	}
}

func (c *call) deleteBefore(ctx context.Context, topic string, in kmsg.DeleteRecordsRequestTopicPartition) (logStart int64, err error) {
	if err := c.client.Check(acl.Delete, acl.Topic(topic)); err != nil {
		return 0, err
	}
	p, err := c.replicas.Partition(topic, in.Partition)
	if meta.Internal(topic) && !unknown(err) {
		return 0, kerr.InvalidTopicException
	}
	if err != nil {
		return 0, err
	}
	return p.DeleteRecords(ctx, in.Offset)
}
