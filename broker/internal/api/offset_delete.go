// OffsetDelete, version 0.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/group"
)

func (c *call) offsetDelete(ctx context.Context, req *kmsg.OffsetDeleteRequest, resp *kmsg.OffsetDeleteResponse) {
	im, known := c.replicas.Image(), map[group.Partition]bool{}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			if im.Topic(t.Topic).Partition(p.Partition) != nil {
				known[group.Partition{Topic: t.Topic, Index: p.Partition}] = true
			}
		}
	}
	spared, err := c.groups.DeleteOffsets(ctx, req.Group, known)
	if resp.ErrorCode = c.code(err); err != nil {
		return
	}
	for _, t := range req.Topics {
		out := kmsg.OffsetDeleteResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			var err error
			if !known[group.Partition{Topic: t.Topic, Index: p.Partition}] {
				err = kerr.UnknownTopicOrPartition
			} else if spared[t.Topic] {
				err = kerr.GroupSubscribedToTopic
			}
			out.Partitions = append(out.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: c.code(err)})
		}
		resp.Topics = append(resp.Topics, out)
	}
}
