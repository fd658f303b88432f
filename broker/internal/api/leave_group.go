// LeaveGroup, versions 0 to 5.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
)

func (c *call) leaveGroup(ctx context.Context, req *kmsg.LeaveGroupRequest, resp *kmsg.LeaveGroupResponse) {
	if c.denies(acl.Read, acl.Group(req.Group), &resp.ErrorCode) {
		return
	}
	leavers, single := req.Members, req.Version < 3
	if single {
		leavers = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
	}
	outcomes, err := c.groups.Leave(ctx, req.Group, leavers)
	if single && err == nil {
		err = outcomes[0]
	}
	resp.ErrorCode = c.code(err)
	for i, outcome := range outcomes {
		resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{
			MemberID: leavers[i].MemberID, InstanceID: leavers[i].InstanceID, ErrorCode: c.code(outcome),
		})
	}
}
