// ConsumerGroupHeartbeat, versions 0 and 1.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/group/consumer"
)

func (c *call) consumerGroupHeartbeat(ctx context.Context, req *kmsg.ConsumerGroupHeartbeatRequest, resp *kmsg.ConsumerGroupHeartbeatResponse) {
	answer, err := c.groups.ConsumerHeartbeat(ctx, consumer.Client{ID: c.header.ClientID, Host: "/" + c.host}, req)
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = c.groupRecordCode(err), message(err)
		return
	}
	answer.Version = resp.Version
	*resp = answer
}
