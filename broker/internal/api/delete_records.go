// DeleteRecords, versions 0 to 2.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/replica"
)

func (c *call) deleteRecords(ctx context.Context, req *kmsg.DeleteRecordsRequest, resp *kmsg.DeleteRecordsResponse) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout(req.TimeoutMillis))
	defer cancel()
	for _, t := range req.Topics {
		out := kmsg.DeleteRecordsResponseTopic{Topic: t.Topic}
		for _, in := range t.Partitions {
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
	if meta.Internal(topic) {
		return 0, kerr.InvalidTopicException
	}
	p, err := c.replicas.Partition(topic, in.Partition)
	if err != nil {
		return 0, err
	}
	if in.Offset < replica.Latest {
		return 0, kerr.OffsetOutOfRange
	}
	return p.DeleteRecords(ctx, in.Offset)
}
