// DescribeGroups, versions 0 to 6.

package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/group/classic"
)

// describeGroups describes a group once, however often it is named: an answer can be large.
func (c *call) describeGroups(ctx context.Context, req *kmsg.DescribeGroupsRequest, resp *kmsg.DescribeGroupsResponse) {
	ctx, cancel := context.WithTimeout(ctx, untimed)
	defer cancel()
	for id := range distinct(req.Groups, func(id string) string { return id }) {
		var d classic.Description
		err := c.client.Check(acl.Describe, acl.Group(id))
		if err == nil {
			d, err = c.groups.DescribeClassic(ctx, id)
		}
		out := kmsg.NewDescribeGroupsResponseGroup()
		out.Group, out.State, out.ProtocolType, out.Protocol, out.Members = id, d.State, d.ProtocolType, d.Protocol, d.Members
		if errors.Is(err, kerr.GroupIDNotFound) {
			if out.State = "Dead"; req.Version < 6 {
				err = nil
			}
			out.ErrorMessage = message(err)
		}
		if out.ErrorCode = c.code(err); err == nil && req.IncludeAuthorizedOperations {
			out.AuthorizedOperations = c.client.Operations(acl.Group(id))
		}
		resp.Groups = append(resp.Groups, out)
		for _, m := range d.Members {
			c.hold(describedBytes + len(m.ProtocolMetadata) + len(m.MemberAssignment))
		}
	}
}
