package consumer

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
)

func (g *Group) leave(s *coordinator.Step, req *kmsg.ConsumerGroupHeartbeatRequest) error {
	m, err := g.identify(req.MemberID, req.InstanceID)
	switch {
	case err != nil:
		return err
	case req.MemberEpoch == leaveEpoch:
		g.remove(s, map[*member]bool{m: true})
	default:
		away := holding{epoch: awayEpoch, previousEpoch: m.previousEpoch, assigned: grants{}}
		for p := range m.assigned {
			away.assigned[p] = joinEpoch // its successor will have had it from the start
		}
		s.Write(g.holdingRecord(m.id, away))
	}
	return nil
}

// Evict serves LeaveGroup, by which an operator removes members. A static one may be
// named by its instance id alone. It returns an outcome for each.
func (g *Group) Evict(s *coordinator.Step, named []kmsg.LeaveGroupRequestMember) []error {
	outcomes, leaving := make([]error, len(named)), map[*member]bool{}
	for i, n := range named {
		if static := g.statics[orEmpty(n.InstanceID)]; static != nil && n.MemberID == "" {
			n.MemberID = static.id
		}
		var m *member
		if m, outcomes[i] = g.identify(n.MemberID, n.InstanceID); m != nil {
			leaving[m] = true
		}
	}
	g.remove(s, leaving)
	return outcomes
}

// remove raises the group's epoch. The assignor runs at the next heartbeat.
func (g *Group) remove(s *coordinator.Step, leaving map[*member]bool) {
	if len(leaving) == 0 {
		return
	}
	var staying []*member
	for _, m := range g.roster() {
		if leaving[m] {
			s.Write(g.memberTombstones(m.id)...)
		} else {
			staying = append(staying, m)
		}
	}
	d, epoch := g.draft(s, g.cfg.Topics(), staying), g.current.epoch+1
	s.Write(g.milestoneRecord(groupEpochRecord, epoch, d.hash))
	if len(staying) == 0 { // there is nothing to assign, and the next to join need not wait
		s.Write(g.milestoneRecord(assignmentEpochRecord, epoch, 0))
	}
}

// Delete writes the tombstones of a group that is Empty. Its patterns went with its members.
func (g *Group) Delete(s *coordinator.Step) {
	s.Write(g.tombstone(assignmentEpochRecord), g.tombstone(groupEpochRecord))
}
