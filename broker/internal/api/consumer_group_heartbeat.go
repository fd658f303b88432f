// ConsumerGroupHeartbeat, versions 0 and 1.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/group/consumer"
)

func (c *call) consumerGroupHeartbeat(ctx context.Context, req *kmsg.ConsumerGroupHeartbeatRequest, resp *kmsg.ConsumerGroupHeartbeatResponse) {
	if resp.ErrorCode, resp.ErrorMessage = c.explain(c.checkSubscription(req)); resp.ErrorCode != 0 {
		return
	}
	answer, err := c.groups.ConsumerHeartbeat(ctx, consumer.Client{ID: c.header.ClientID, Host: "/" + c.host}, sight{c.client}, req)
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = c.groupRecordCode(err), message(err)
		return
	}
	answer.Version = resp.Version
	*resp = answer
}

func (c *call) checkSubscription(req *kmsg.ConsumerGroupHeartbeatRequest) error {
	err := c.client.Check(acl.Read, acl.Group(req.Group))
	for i := 0; err == nil && i < len(req.SubscribedTopicNames); i++ {
		err = c.client.Check(acl.Describe, acl.Topic(req.SubscribedTopicNames[i]))
	}
	return err
}
