// Heartbeat, versions 0 to 4.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *call) heartbeat(ctx context.Context, req *kmsg.HeartbeatRequest, resp *kmsg.HeartbeatResponse) {
	resp.ErrorCode = c.code(c.groups.Heartbeat(ctx, req))
}
