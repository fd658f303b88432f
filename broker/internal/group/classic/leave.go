package classic

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
)

// Leave removes members, in one rebalance, and returns the outcome for each. A
// static member may be named by its instance id alone.
func (g *Group) Leave(s *coordinator.Step, leavers []kmsg.LeaveGroupRequestMember) []error {
	outcomes, left := make([]error, len(leavers)), ""
	for i, leaver := range leavers {
		id := leaver.MemberID
		if _, pending := g.pending[id]; pending {
			delete(g.pending, id)
			continue
		}
		if id == "" && leaver.InstanceID != nil && g.instances[*leaver.InstanceID] != nil {
			id = g.instances[*leaver.InstanceID].id
		}
		m, err := g.identify(id, leaver.InstanceID)
		if outcomes[i] = err; err == nil {
			g.remove(s, m)
			left = id
		}
	}
	if left != "" {
		g.rebalance(s, "a member left", left)
	}
	g.endJoinsIfAllIn(s)
	return outcomes
}
