// DeleteAcls, versions 0 to 3.

package api

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
)

// maxDeletedACLs is Kafka's bound on what one request removes. An ACL counts for
// each filter that matches it, as the answer lists it under each.
const maxDeletedACLs = 10_000

var errTooManyMatches = meta.Refuse(kerr.InvalidRequest, "one request may remove %d ACLs, and this filter would take it past that: narrow it", maxDeletedACLs)

// deleteACLs removes what the filters match as the request arrives. An ACL that is
// created while it is under way stays.
func (c *call) deleteACLs(ctx context.Context, req *kmsg.DeleteACLsRequest, resp *kmsg.DeleteACLsResponse) {
	selections := c.selectACLs(ctx, req.Filters)
	outcomes, bytes := map[meta.ACL]error{}, 0
	for _, s := range selections {
		for _, a := range s.acls {
			outcomes[a] = nil
			bytes += aclBytes(a)
		}
	}
	if !c.hold(bytes) {
		return
	}
	c.changeACLs(ctx, "deleted ACLs", slices.Collect(maps.Keys(outcomes)), kmsg.ACLPermissionTypeAllow, (*meta.Image).RemoveACLs, outcomes)
	for _, s := range selections {
		var out kmsg.DeleteACLsResponseResult
		out.ErrorCode, out.ErrorMessage = c.explain(s.err)
		for _, a := range s.acls {
			match := kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: a.Resource, ResourcePatternType: a.Pattern, ResourceName: a.Name,
				Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
			}
			match.ErrorCode, match.ErrorMessage = c.explain(outcomes[a])
			out.MatchingACLs = append(out.MatchingACLs, match)
		}
		resp.Results = append(resp.Results, out)
	}
}

// A selection is what one filter matches, or why it removes nothing.
type selection struct {
	acls []meta.ACL
	err  error
}

func (c *call) selectACLs(ctx context.Context, filters []kmsg.DeleteACLsRequestFilter) []selection {
	ctx, cancel := context.WithTimeout(ctx, untimed) // many wide filters, on many ACLs, take long
	defer cancel()
	var im *meta.Image
	refused := c.checkACLRequest(acl.Alter)
	if refused == nil {
		im, refused = c.currentImage(ctx)
	}
	selections, room := make([]selection, len(filters)), maxDeletedACLs
	for i, in := range filters {
		s, filter := &selections[i], meta.ACLFilter{
			Resource: in.ResourceType, Pattern: in.ResourcePatternType, Name: in.ResourceName,
			Principal: in.Principal, Host: in.Host, Operation: in.Operation, Permission: in.PermissionType,
		}
		if s.err = cmp.Or(refused, filter.Check(), ctx.Err()); s.err != nil {
			continue
		}
		for a := range im.ACLs().Matching(filter) {
			if s.acls = append(s.acls, a); len(s.acls) > room {
				*s = selection{err: errTooManyMatches}
				break
			}
		}
		room -= len(s.acls)
	}
	return selections
}
