// SyncGroup, versions 0 to 5.

package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
)

func (c *call) syncGroup(ctx context.Context, req *kmsg.SyncGroupRequest, resp *kmsg.SyncGroupResponse) {
	if req.Version >= 5 && (req.ProtocolType == nil || req.Protocol == nil) {
		resp.ErrorCode = c.code(kerr.InconsistentGroupProtocol)
		return
	}
	if c.denies(acl.Read, acl.Group(req.Group), &resp.ErrorCode) {
		return
	}
	assigned, err := c.groups.Sync(ctx, req)
	if resp.ErrorCode = c.groupRecordCode(err); err == nil {
		resp.ProtocolType, resp.Protocol, resp.MemberAssignment = &assigned.ProtocolType, &assigned.Protocol, assigned.Assignment
		c.hold(len(assigned.Assignment))
	}
}

// groupRecordCode is code for a request that writes a group's members. Its
// clients know no error for a record that is too large, so the broker's log names it.
func (c *call) groupRecordCode(err error) int16 {
	if errors.Is(err, kerr.MessageTooLarge) {
		err = errors.New("a group's subscriptions and assignments do not fit in offsets.topic.segment.bytes")
	}
	return c.code(err)
}
