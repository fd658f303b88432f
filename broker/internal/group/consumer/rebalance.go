package consumer

import (
	"maps"
	"slices"

	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/group/consumer/assign"
)

// An aim is where a member should get to, once the step's records are applied.
type aim struct {
	epoch   int32 // the assignment's
	target  []partition
	matches []string // of its pattern
}

// retarget raises the group's epoch and runs the assignor, if either is due now that
// old is becoming m.
func (g *Group) retarget(s *coordinator.Step, old, m *member, timing Timing) aim {
	to := aim{epoch: g.assignment.epoch, target: m.target}
	if p := g.patterns[m.pattern]; p != nil {
		to.matches = p.matches
	}
	// Less than nothing has passed if the last coordinator's clock was ahead.
	passed := s.Now.UnixMilli() - g.assignment.detail
	mayAssign := passed < 0 || passed >= timing.Assignment.Milliseconds()
	topics := g.cfg.Topics()
	quiet := m.subscription == old.subscription && m.assignor == old.assignor && g.checked == topics.Version()
	if quiet && (g.assignment.epoch == g.current.epoch || !mayAssign) {
		return to
	}

	before := g.roster()
	after := append(slices.DeleteFunc(slices.Clone(before), func(other *member) bool { return other == old }), m)
	d := g.draft(s, topics, after)
	to.matches = d.matches[m.pattern]
	epoch := g.current.epoch
	if d.hash != g.current.detail || m.subscription != old.subscription || g.elect(after) != g.elect(before) {
		epoch++
		s.Write(g.milestoneRecord(groupEpochRecord, epoch, d.hash))
	} else {
		g.checked = topics.Version()
	}
	if epoch > g.assignment.epoch && mayAssign {
		targets := g.assign(s, d)
		to.epoch, to.target = epoch, targets[len(after)-1]
		s.Write(g.milestoneRecord(assignmentEpochRecord, epoch, s.Now.UnixMilli()))
	}
	return to
}

// A draft is the members that a step will leave, and the topics that they ask for.
type draft struct {
	members  []*member
	matches  map[string][]string // by pattern
	resolved map[subscription][]assign.Topic
	hash     int64
}

// draft also writes the records that bring the stored patterns up to date.
func (g *Group) draft(s *coordinator.Step, topics Topics, members []*member) draft {
	d := draft{members: members, matches: map[string][]string{}, resolved: map[subscription][]assign.Topic{}}
	for _, m := range members {
		if _, done := d.matches[m.pattern]; !done && m.pattern != "" {
			p, stored := g.patterns[m.pattern]
			if !stored {
				p = &pattern{}
			}
			d.matches[m.pattern] = p.match(m.pattern, topics)
			if !stored || !slices.Equal(d.matches[m.pattern], p.matches) {
				s.Write(g.patternRecord(m.pattern, d.matches[m.pattern], topics.Version(), s.Now))
			}
		}
		if _, done := d.resolved[m.subscription]; !done {
			d.resolved[m.subscription] = m.resolve(topics, d.matches[m.pattern])
		}
	}
	for _, text := range slices.Sorted(maps.Keys(g.patterns)) {
		if _, used := d.matches[text]; !used {
			s.Write(g.tombstone(patternRecord, text))
		}
	}
	d.hash = hashTopics(d.resolved)
	return d
}

// assign returns the targets of the draft's members, and writes those that are new.
func (g *Group) assign(s *coordinator.Step, d draft) [][]partition {
	members := make([]assign.Member, len(d.members))
	for i, m := range d.members {
		members[i] = assign.Member{ID: m.id, Instance: m.instance, Topics: d.resolved[m.subscription], Previous: m.target}
	}
	targets := assign.Named(g.elect(d.members))(members)
	for i, m := range d.members {
		if !slices.Equal(targets[i], m.target) {
			s.Write(g.targetRecord(m.id, targets[i]))
		}
	}
	return targets
}

// elect returns the assignor that most members name. In a tie the settings' order decides.
func (g *Group) elect(members []*member) string {
	votes := map[string]int{}
	for _, m := range members {
		votes[m.assignor]++
	}
	return slices.MaxFunc(g.cfg.Assignors, func(a, b string) int { return votes[a] - votes[b] })
}
