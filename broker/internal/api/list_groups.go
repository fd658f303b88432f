// ListGroups, versions 0 to 5.

package api

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
)

func (c *call) listGroups(ctx context.Context, req *kmsg.ListGroupsRequest, resp *kmsg.ListGroupsResponse) {
	if !c.hold(describedBytes * c.groups.Count()) {
		return
	}
	groups, err := c.groups.List(ctx)
	resp.ErrorCode = c.code(err)
	wantsState, wantsType := filter(req.StatesFilter), filter(req.TypesFilter)
	seesAll := c.client.May(acl.Describe, acl.Cluster)
	for _, g := range groups {
		if wantsState(g.State) && wantsType(g.Type) && (seesAll || c.client.May(acl.Describe, acl.Group(g.ID))) {
			if !c.hold(len(g.ID) + len(g.ProtocolType)) {
				return
			}
			resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{Group: g.ID, ProtocolType: g.ProtocolType, GroupState: g.State, GroupType: g.Type})
		}
	}
}

// filter passes the names, in any letter case. With none it passes everything.
func filter(names []string) func(string) bool {
	wanted := map[string]bool{}
	for _, name := range names {
		wanted[strings.ToLower(strings.TrimSpace(name))] = true
	}
	return func(name string) bool { return len(names) == 0 || wanted[strings.ToLower(name)] }
}
