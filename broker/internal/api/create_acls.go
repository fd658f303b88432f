// CreateAcls, versions 0 to 3.

package api

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
)

func (c *call) createACLs(ctx context.Context, req *kmsg.CreateACLsRequest, resp *kmsg.CreateACLsResponse) {
	refused := c.checkACLRequest(acl.Alter)
	outcomes := map[meta.ACL]error{}
	for _, in := range req.Creations {
		if a := wantedACL(in); refused == nil {
			outcomes[a] = a.Check()
		}
	}
	valid := slices.DeleteFunc(slices.Collect(maps.Keys(outcomes)), func(a meta.ACL) bool { return outcomes[a] != nil })
	c.changeACLs(ctx, "created ACLs", valid, kmsg.ACLPermissionTypeDeny, (*meta.Image).AddACLs, outcomes)
	for _, in := range req.Creations {
		var out kmsg.CreateACLsResponseResult
		out.ErrorCode, out.ErrorMessage = c.explain(cmp.Or(refused, outcomes[wantedACL(in)]))
		resp.Results = append(resp.Results, out)
	}
}

func wantedACL(in kmsg.CreateACLsRequestCreation) meta.ACL {
	return meta.ACL{
		Resource: in.ResourceType, Pattern: in.ResourcePatternType, Name: in.ResourceName,
		Principal: in.Principal, Host: in.Host, Operation: in.Operation, Permission: in.PermissionType,
	}
}

// changeACLs adds or removes ACLs, and notes in outcomes those for which it failed.
// Many take several transactions. The ones with the permission first, whose change
// narrows access, go ahead, so that no allowance is ever in force without the denial
// that came or went with it.
func (c *call) changeACLs(ctx context.Context, did string, acls []meta.ACL, first kmsg.ACLPermissionType,
	plan func(*meta.Image, []meta.ACL) (meta.Change, error), outcomes map[meta.ACL]error,
) {
	acls = slices.Concat(
		slices.DeleteFunc(slices.Clone(acls), func(a meta.ACL) bool { return a.Permission != first }),
		slices.DeleteFunc(acls, func(a meta.ACL) bool { return a.Permission == first }))
	done, err := inBatches(ctx, c, acls, plan)
	for _, a := range acls[done:] {
		outcomes[a] = err
	}
	if done > 0 {
		c.logger.Info(did, "count", done, "by", c.principal)
	}
}
