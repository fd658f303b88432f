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
	members []*member
	topics  [][]assign.Topic    // for each of members
	matches map[string][]string // by pattern
	hash    int64
}

// draft also writes the records that bring the stored patterns up to date.
func (g *Group) draft(s *coordinator.Step, topics Topics, members []*member) draft {
	d := draft{members: members}
	var seen map[viewpoint][]string
	d.matches, seen = g.matchPatterns(s, topics, members)
	resolved := map[interest][]assign.Topic{}
	for _, m := range members {
		own := seen[viewpoint{m.pattern, m.sight}]
		wants := interest{m.subscription, hiddenOf(d.matches[m.pattern], own)}
		if _, done := resolved[wants]; !done {
			resolved[wants] = m.resolve(topics, own)
		}
		d.topics = append(d.topics, resolved[wants])
		d.hash ^= wants.hashHidden(m.id)
	}
	d.hash ^= hashTopics(resolved)
	return d
}

// matchPatterns returns what each pattern gives to all its members together, and to each
// sight. It stores the former.
func (g *Group) matchPatterns(s *coordinator.Step, topics Topics, members []*member) (matches map[string][]string, seen map[viewpoint][]string) {
	matches, seen = map[string][]string{}, map[viewpoint][]string{}
	patterns := maps.Clone(g.patterns)
	for _, m := range members {
		from := viewpoint{m.pattern, m.sight}
		if _, done := seen[from]; done || m.pattern == "" {
			continue
		}
		if patterns[m.pattern] == nil {
			patterns[m.pattern] = &pattern{}
		}
		seen[from] = patterns[m.pattern].seen(m.pattern, topics, m.sight)
		matches[m.pattern] = union(matches[m.pattern], seen[from])
	}
	for _, text := range slices.Sorted(maps.Keys(patterns)) {
		switch names, used := matches[text]; {
		case !used:
			s.Write(g.tombstone(patternRecord, text))
		case g.patterns[text] == nil || !slices.Equal(names, g.patterns[text].matches):
			s.Write(g.patternRecord(text, names, topics.Version(), s.Now))
		}
	}
	return matches, seen
}

// assign returns the targets of the draft's members, and writes those that are new.
func (g *Group) assign(s *coordinator.Step, d draft) [][]partition {
	members := make([]assign.Member, len(d.members))
	for i, m := range d.members {
		members[i] = assign.Member{ID: m.id, Instance: m.instance, Topics: d.topics[i], Previous: m.target}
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
