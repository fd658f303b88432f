// ConsumerGroupDescribe, versions 0 and 1.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// topicNameBytes is about what a subscribed topic takes in the answer.
const topicNameBytes = 64

// consumerGroupDescribe describes a group once, however often it is named: an answer can be large.
func (c *call) consumerGroupDescribe(ctx context.Context, req *kmsg.ConsumerGroupDescribeRequest, resp *kmsg.ConsumerGroupDescribeResponse) {
	ctx, cancel := context.WithTimeout(ctx, untimed)
	defer cancel()
	for id := range distinct(req.Groups, func(id string) string { return id }) {
		out, err := c.groups.DescribeConsumer(ctx, id)
		if err != nil {
			out = kmsg.NewConsumerGroupDescribeResponseGroup()
			out.Group, out.ErrorCode, out.ErrorMessage = id, c.code(err), message(err)
		} else if req.IncludeAuthorizedOperations {
			out.AuthorizedOperations = groupOperations
		}
		resp.Groups = append(resp.Groups, out)
		for i := range out.Members {
			c.hold(describedBytes + topicNameBytes*len(out.Members[i].SubscribedTopics))
		}
	}
}
