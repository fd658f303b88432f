// DeleteGroups, versions 0 to 3.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
)

func (c *call) deleteGroups(ctx context.Context, req *kmsg.DeleteGroupsRequest, resp *kmsg.DeleteGroupsResponse) {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	// A group that is named twice gets the same answer twice.
	outcomes := map[string]error{}
	for _, id := range req.Groups {
		err, repeated := outcomes[id]
		if !repeated {
			if err = c.client.Check(acl.Delete, acl.Group(id)); err == nil {
				err = c.groups.Delete(ctx, id)
			}
			outcomes[id] = err
		}
		out := kmsg.DeleteGroupsResponseGroup{Group: id}
		out.ErrorCode, out.ErrorMessage = c.explain(err)
		resp.Groups = append(resp.Groups, out)
	}
}
