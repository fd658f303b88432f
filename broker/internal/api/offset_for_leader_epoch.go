// OffsetForLeaderEpoch, versions 0 to 4.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/replica"
)

func (c *call) offsetForLeaderEpoch(_ context.Context, req *kmsg.OffsetForLeaderEpochRequest, resp *kmsg.OffsetForLeaderEpochResponse) {
	for _, t := range req.Topics {
		out := kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic}
		for _, in := range t.Partitions {
			end, err := c.epochEnd(t.Topic, in)
			if err != nil {
				end.Epoch, end.Offset = -1, -1
			}
			out.Partitions = append(out.Partitions, kmsg.OffsetForLeaderEpochResponseTopicPartition{
				Partition: in.Partition, LeaderEpoch: end.Epoch, EndOffset: end.Offset, ErrorCode: c.code(err),
			})
		}
		resp.Topics = append(resp.Topics, out)
	}
}

func (c *call) epochEnd(topic string, in kmsg.OffsetForLeaderEpochRequestTopicPartition) (replica.EpochEnd, error) {
	if !c.isBroker() {
		if err := c.client.Check(acl.Describe, acl.Topic(topic)); err != nil {
			return replica.EpochEnd{}, err
		}
	}
	p, err := c.replicas.Partition(topic, in.Partition)
	if err != nil {
		return replica.EpochEnd{}, err
	}
	return p.EpochEnd(in.CurrentLeaderEpoch, in.LeaderEpoch)
}
