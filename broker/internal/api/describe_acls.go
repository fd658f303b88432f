// DescribeAcls, versions 0 to 3.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
)

var errNoAuthorizer = meta.Refuse(kerr.SecurityDisabled,
	"this broker has no authorizer, so it takes no ACLs: set authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer")

// checkACLRequest comes first in each of the requests about ACLs.
func (c *call) checkACLRequest(op acl.Operation) error {
	if c.access == nil {
		return errNoAuthorizer
	}
	return c.client.Check(op, acl.Cluster)
}

// describeACLs shows only literal ACLs in version 0, as the filter's pattern type
// is then left at that default.
func (c *call) describeACLs(ctx context.Context, req *kmsg.DescribeACLsRequest, resp *kmsg.DescribeACLsResponse) {
	if err := c.checkACLRequest(acl.Describe); err != nil {
		resp.ErrorCode, resp.ErrorMessage = c.explain(err)
		return
	}
	matching := c.recentImage(ctx).ACLs().Matching(meta.ACLFilter{
		Resource: req.ResourceType, Pattern: req.ResourcePatternType, Name: req.ResourceName,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, Permission: req.PermissionType,
	})
	bytes := 0
	for a := range matching {
		bytes += aclBytes(a)
	}
	if !c.hold(bytes) {
		return
	}
	var out *kmsg.DescribeACLsResponseResource
	for a := range matching { // those of one pattern come together
		if out == nil || out.ResourceType != a.Resource || out.ResourceName != a.Name || out.ResourcePatternType != a.Pattern {
			resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{ResourceType: a.Resource, ResourceName: a.Name, ResourcePatternType: a.Pattern})
			out = &resp.Resources[len(resp.Resources)-1]
		}
		out.ACLs = append(out.ACLs, kmsg.DescribeACLsResponseResourceACL{Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission})
	}
}

// aclBytes is about what an ACL adds to an answer and its encoding.
func aclBytes(a meta.ACL) int { return describedBytes + len(a.Name) + len(a.Principal) + len(a.Host) }
