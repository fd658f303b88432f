package classic

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
)

// Heartbeat renews a member's session, and tells it if it must join again.
func (g *Group) Heartbeat(s *coordinator.Step, req *kmsg.HeartbeatRequest) error {
	m, err := g.current(req.MemberID, req.InstanceID, req.Generation)
	if err != nil {
		return err
	}
	g.renew(m, s.Now)
	if g.state == preparing {
		return kerr.RebalanceInProgress
	}
	return nil
}

// CheckCommit says whether offsets may be committed: by anyone without a generation
// while the group is empty, and else by a member that has an assignment. For a
// member it counts as a heartbeat.
func (g *Group) CheckCommit(s *coordinator.Step, memberID string, instanceID *string, generation int32, _ int16) error {
	if g.state == empty && generation < 0 {
		return nil
	}
	m, err := g.current(memberID, instanceID, generation)
	if err != nil {
		return err
	}
	if g.state == completing {
		return kerr.RebalanceInProgress
	}
	g.renew(m, s.Now)
	return nil
}

// CheckTxnCommit is CheckCommit for a producer that names a member. It is no heartbeat,
// and passes during a rebalance: whoever takes over waits for the transaction.
func (g *Group) CheckTxnCommit(memberID string, instanceID *string, generation int32) error {
	if g.state == empty && generation < 0 {
		return nil
	}
	_, err := g.current(memberID, instanceID, generation)
	return err
}

// current is identify for a request that must be of the present generation.
func (g *Group) current(id string, instance *string, generation int32) (*member, error) {
	m, err := g.identify(id, instance)
	if err == nil && generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	return m, err
}
