package consumer

import (
	"slices"
	"unique"
)

// A Sight is the topics that a client may learn of. A pattern gives a member no others.
// Sights are compared with ==, and what one sees changes only with Topics.Version.
type Sight interface {
	Sees(topic string) bool
}

// seen returns those of the pattern's topics that a member sees. A nil sight is that of
// a member that was loaded and has yet to be heard from. It keeps to the stored matches,
// so that a new coordinator neither widens a subscription nor takes a partition away.
func (p *pattern) seen(text string, topics Topics, sight Sight) []string {
	return slices.DeleteFunc(slices.Clone(p.match(text, topics)), func(name string) bool {
		if sight != nil {
			return !sight.Sees(name)
		}
		_, stored := slices.BinarySearch(p.matches, name)
		return !stored
	})
}

// look notes the sight of a member's latest heartbeat. Like its session, that is in no record.
func (g *Group) look(m *member, sight Sight) {
	if p := g.patterns[m.pattern]; p != nil && sight != m.sight {
		if topics := g.cfg.Topics(); !slices.Equal(p.seen(m.pattern, topics, sight), p.seen(m.pattern, topics, m.sight)) {
			g.checked = 0
		}
	}
	m.sight = sight
}

// A viewpoint is a pattern as some members see it.
type viewpoint struct {
	pattern string
	sight   Sight
}

// An interest is a subscription, less what its member does not see.
type interest struct {
	subscription
	// hidden is the pattern's matches that only other members see, as packNames has
	// them. It is zero if there are none.
	hidden unique.Handle[string]
}

// hiddenOf returns that for one who sees some of all, which are both sorted.
func hiddenOf(all, some []string) (hidden unique.Handle[string]) {
	if len(some) == len(all) {
		return hidden
	}
	return packNames(slices.DeleteFunc(slices.Clone(all), func(name string) bool {
		_, seen := slices.BinarySearch(some, name)
		return seen
	}))
}

// hashHidden makes the group's hash change when a member comes to see more or less of
// what the others do. It is zero for one that sees it all.
func (i interest) hashHidden(memberID string) int64 {
	if i.hidden == (unique.Handle[string]{}) {
		return 0
	}
	return hashOf([]byte(i.hidden.Value() + memberID))
}
