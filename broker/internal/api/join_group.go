// JoinGroup, versions 0 to 9.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/group/classic"
)

func (c *call) joinGroup(ctx context.Context, req *kmsg.JoinGroupRequest, resp *kmsg.JoinGroupResponse) {
	var joined classic.Joined
	err := c.client.Check(acl.Read, acl.Group(req.Group))
	if err == nil {
		joined, err = c.groups.Join(ctx, classic.Client{ID: c.header.ClientID, Host: "/" + c.host}, req)
	}
	resp.ErrorCode, resp.MemberID = c.groupRecordCode(err), joined.MemberID
	if err != nil {
		if req.Version < 7 { // the protocol cannot be null yet
			resp.Protocol = new("")
		}
		return
	}
	resp.Generation, resp.ProtocolType, resp.Protocol = joined.Generation, &joined.ProtocolType, &joined.Protocol
	resp.LeaderID, resp.Members, resp.SkipAssignment = joined.Leader, joined.Members, joined.SkipAssignment
	for _, m := range joined.Members {
		c.hold(len(m.ProtocolMetadata))
	}
}
