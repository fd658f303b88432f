// Heartbeat, versions 0 to 4.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
)

func (c *call) heartbeat(ctx context.Context, req *kmsg.HeartbeatRequest, resp *kmsg.HeartbeatResponse) {
	if !c.denies(acl.Read, acl.Group(req.Group), &resp.ErrorCode) {
		resp.ErrorCode = c.code(c.groups.Heartbeat(ctx, req))
	}
}
