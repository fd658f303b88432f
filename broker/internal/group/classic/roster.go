package classic

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/coordinator"
)

// roster is a group's members, with counts that spare a request from visiting all.
//
// Invariant: some protocol has the support of every member.
type roster struct {
	members   map[string]*member
	instances map[string]*member // the static members
	support   map[string]int     // how many members have each protocol
	joined    int                // how many have a join waiting
	arrivals  int
}

// add takes a member that has no protocols yet.
func (r *roster) add(m *member) {
	if r.members == nil {
		r.members, r.instances, r.support = map[string]*member{}, map[string]*member{}, map[string]int{}
	}
	r.arrivals++
	m.arrival = r.arrivals
	r.members[m.id] = m
	if m.instance != nil {
		r.instances[*m.instance] = m
	}
}

func (r *roster) remove(s *coordinator.Step, m *member) {
	r.answerJoin(s, m, Joined{}, kerr.UnknownMemberID)
	m.answerSync(s, Assigned{}, kerr.UnknownMemberID)
	r.setProtocols(m, nil)
	delete(r.members, m.id)
	if m.instance != nil {
		delete(r.instances, *m.instance)
	}
}

// rename gives a static member's place to its next incarnation, and fences the last.
func (r *roster) rename(s *coordinator.Step, m *member, id string) {
	r.answerJoin(s, m, Joined{MemberID: m.id}, kerr.FencedInstanceID)
	m.answerSync(s, Assigned{}, kerr.FencedInstanceID)
	delete(r.members, m.id)
	m.id, r.members[id] = id, m
}

// identify returns the member that a request speaks for.
func (r *roster) identify(id string, instance *string) (*member, error) {
	m := r.members[id]
	if instance != nil {
		m = r.instances[*instance]
	}
	switch {
	case m == nil:
		return nil, kerr.UnknownMemberID
	case m.id != id:
		return nil, kerr.FencedInstanceID
	default:
		return m, nil
	}
}

// byAge lists the members, the eldest first.
func (r *roster) byAge() []*member {
	return slices.SortedFunc(maps.Values(r.members), func(a, b *member) int { return cmp.Compare(a.arrival, b.arrival) })
}

// holdJoin keeps a join until the phase ends. It takes the place of one that the
// member has given up on.
func (r *roster) holdJoin(s *coordinator.Step, m *member, reply *coordinator.Reply[Joined]) {
	r.answerJoin(s, m, Joined{MemberID: m.id}, kerr.RebalanceInProgress)
	m.joining = reply
	r.joined++
}

// answerJoin does nothing if the member has no join waiting.
func (r *roster) answerJoin(s *coordinator.Step, m *member, answer Joined, err error) {
	if m.joining != nil {
		m.joining.Send(s, answer, err)
		m.joining = nil
		r.joined--
	}
}

func (r *roster) setProtocols(m *member, protocols []protocol) {
	for _, p := range m.protocols {
		if r.support[p.name]--; r.support[p.name] == 0 {
			delete(r.support, p.name)
		}
	}
	m.protocols = protocols
	for _, p := range m.protocols {
		r.support[p.name]++
	}
}

func (r *roster) allSupport(name string) bool { return r.support[name] == len(r.members) }

// vote returns the protocol that most members prefer, of those that all support.
// Of equals it is the first to have had that many votes, the eldest voting first.
func (r *roster) vote() (winner string) {
	votes, most := map[string]int{}, 0
	for _, m := range r.byAge() {
		choice := m.protocols[slices.IndexFunc(m.protocols, func(p protocol) bool { return r.allSupport(p.name) })].name
		if votes[choice]++; votes[choice] > most {
			winner, most = choice, votes[choice]
		}
	}
	return winner
}

// rebalanceTimeout is that of the most patient member.
func (r *roster) rebalanceTimeout() (longest time.Duration) {
	for _, m := range r.members {
		longest = max(longest, m.rebalanceTimeout)
	}
	return longest
}
