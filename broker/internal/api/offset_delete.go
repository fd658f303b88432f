// OffsetDelete, version 0.

package api

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/group"
)

func (c *call) offsetDelete(ctx context.Context, req *kmsg.OffsetDeleteRequest, resp *kmsg.OffsetDeleteResponse) {
	if c.denies(acl.Delete, acl.Group(req.Group), &resp.ErrorCode) {
		return
	}
	im, known := c.replicas.Image(), map[group.Partition]bool{}
	denials := make([]error, len(req.Topics))
	for i, t := range req.Topics {
		denials[i] = c.client.Check(acl.Read, acl.Topic(t.Topic))
		for _, p := range t.Partitions {
			if denials[i] == nil && im.Topic(t.Topic).Partition(p.Partition) != nil {
				known[group.Partition{Topic: t.Topic, Index: p.Partition}] = true
			}
		}
	}
	spared, err := c.groups.DeleteOffsets(ctx, req.Group, known)
	if resp.ErrorCode = c.code(err); err != nil {
		return
	}
	for i, t := range req.Topics {
		out := kmsg.OffsetDeleteResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			var err error
			if !known[group.Partition{Topic: t.Topic, Index: p.Partition}] {
				err = kerr.UnknownTopicOrPartition
			} else if spared[t.Topic] {
				err = kerr.GroupSubscribedToTopic
			}
			out.Partitions = append(out.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: c.code(cmp.Or(denials[i], err))})
		}
		resp.Topics = append(resp.Topics, out)
	}
}
