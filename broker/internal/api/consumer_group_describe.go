// ConsumerGroupDescribe, versions 0 and 1.

package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
)

// topicNameBytes is about what a subscribed topic takes in the answer.
const topicNameBytes = 64

// consumerGroupDescribe describes a group once, however often it is named: an answer can be large.
func (c *call) consumerGroupDescribe(ctx context.Context, req *kmsg.ConsumerGroupDescribeRequest, resp *kmsg.ConsumerGroupDescribeResponse) {
	ctx, cancel := context.WithTimeout(ctx, untimed)
	defer cancel()
	for id := range distinct(req.Groups, func(id string) string { return id }) {
		out, err := c.describeConsumerGroup(ctx, id)
		if err != nil {
			out = kmsg.NewConsumerGroupDescribeResponseGroup()
			out.Group, out.ErrorCode, out.ErrorMessage = id, c.code(err), message(err)
		} else if req.IncludeAuthorizedOperations {
			out.AuthorizedOperations = c.client.Operations(acl.Group(id))
		}
		resp.Groups = append(resp.Groups, out)
		for i := range out.Members {
			c.hold(describedBytes + topicNameBytes*len(out.Members[i].SubscribedTopics))
		}
	}
}

var errHiddenTopics = meta.Refuse(kerr.TopicAuthorizationFailed, "the group reads a topic that the client may not describe")

func (c *call) describeConsumerGroup(ctx context.Context, id string) (g kmsg.ConsumerGroupDescribeResponseGroup, err error) {
	if err := c.client.Check(acl.Describe, acl.Group(id)); err != nil {
		return g, err
	}
	g, err = c.groups.DescribeConsumer(ctx, id)
	for _, m := range g.Members {
		for _, t := range slices.Concat(m.Assignment.TopicPartitions, m.TargetAssignment.TopicPartitions) {
			if c.client.Check(acl.Describe, acl.Topic(t.Topic)) != nil {
				return g, errHiddenTopics
			}
		}
	}
	return g, err
}
