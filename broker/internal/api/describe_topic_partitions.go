// DescribeTopicPartitions, version 0.

package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
)

// describeTopicPartitions answers with one page of partitions, in order of topic
// name, and with the cursor from which to ask for the next.
func (c *call) describeTopicPartitions(ctx context.Context, req *kmsg.DescribeTopicPartitionsRequest, resp *kmsg.DescribeTopicPartitionsResponse) {
	var from kmsg.DescribeTopicPartitionsRequestCursor
	if req.Cursor != nil {
		from = *req.Cursor
	}
	v := c.view(c.recentImage(ctx), c.listener)
	names := c.topicsToDescribe(v.image, req)
	first, listed := slices.BinarySearch(names, from.Topic)
	if from.Partition < 0 || req.Cursor != nil && len(req.Topics) > 0 && !listed {
		for _, in := range req.Topics {
			out := kmsg.NewDescribeTopicPartitionsResponseTopic()
			out.Topic, out.ErrorCode = &in.Topic, c.code(kerr.InvalidRequest)
			resp.Topics = append(resp.Topics, out)
		}
		return
	}

	// Refusals take no room, and are all on each page: a cursor must not lead to one.
	names = slices.DeleteFunc(names[first:], func(name string) bool {
		err := c.client.Check(acl.Describe, acl.Topic(name))
		if err != nil {
			out := kmsg.NewDescribeTopicPartitionsResponseTopic()
			out.Topic, out.ErrorCode = &name, c.code(err)
			resp.Topics = append(resp.Topics, out)
		}
		return err != nil
	})
	room := max(min(int(req.ResponsePartitionLimit), c.settings.MaxDescribedPartitions), 1)
	for _, name := range names {
		if room == 0 {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			return
		}
		out := kmsg.DescribeTopicPartitionsResponseTopic{Topic: &name, IsInternal: meta.Internal(name), AuthorizedOperations: c.client.Operations(acl.Topic(name))}
		t, err := findLegalTopic(v.image, name)
		if err := cmp.Or(v.vouch(), err); err != nil {
			out.ErrorCode = c.code(err)
			resp.Topics = append(resp.Topics, out)
			continue
		}
		var index int32
		if name == from.Topic {
			index = from.Partition
		}
		for ; room > 0 && t.Partition(index) != nil; index, room = index+1, room-1 {
			out.Partitions = append(out.Partitions, v.describePartition(t, index))
		}
		out.TopicID = t.ID
		resp.Topics = append(resp.Topics, out)
		if t.Partition(index) != nil {
			resp.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: index}
			return
		}
	}
}

// topicsToDescribe returns distinct names in order. A request that has none means all
// that the client sees.
func (c *call) topicsToDescribe(im *meta.Image, req *kmsg.DescribeTopicPartitionsRequest) (names []string) {
	if len(req.Topics) == 0 {
		for _, t := range c.visibleTopics(im) {
			names = append(names, t.Name)
		}
		return names
	}
	for _, t := range req.Topics {
		names = append(names, t.Topic)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (v view) describePartition(t *meta.Topic, index int32) kmsg.DescribeTopicPartitionsResponseTopicPartition {
	p := t.Partitions[index]
	// Kafka's tools take a null list for a broker that knows no eligible replicas at all.
	return kmsg.DescribeTopicPartitionsResponseTopicPartition{
		Partition: index, LeaderID: v.leaderOf(p), LeaderEpoch: p.Epoch,
		Replicas: p.Replicas, ISR: v.intact(p.ISR), OfflineReplicas: v.offline(p),
		EligibleLeaderReplicas: v.intact(p.Electable), LastKnownELR: v.lapsed(slices.Concat(p.ISR, p.Electable)),
	}
}
