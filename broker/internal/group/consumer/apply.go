package consumer

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/firn/firn/broker/internal/coordinator"
)

// Apply changes the group by one of its records. No record relies on another's having
// come first, since compaction keeps only the last of each key.
func (g *Group) Apply(r coordinator.Record) error {
	key := kbin.Reader{Src: r.Key}
	recordType, _ := key.Int16(), key.String()
	var value *kbin.Reader // nil for a tombstone
	if r.Value != nil {
		value = &kbin.Reader{Src: r.Value}
		if version := value.Int16(); version != 0 {
			return fmt.Errorf("group %q has a record of type %d in the unknown version %d", g.id, recordType, version)
		}
	}
	switch recordType {
	case groupEpochRecord:
		g.current.apply(value)
	case assignmentEpochRecord:
		g.assignment.apply(value)
	case profileRecord, targetRecord, holdingRecord:
		g.applyMember(recordType, key.String(), value)
	case patternRecord:
		g.applyPattern(key.String(), value)
	case topicsRecord:
	default:
		return fmt.Errorf("group %q has a record of the unknown type %d", g.id, recordType)
	}
	if !key.Ok() || value != nil && !value.Ok() {
		return fmt.Errorf("group %q has a record of type %d that is cut short", g.id, recordType)
	}
	return nil
}

func (m *milestone) apply(value *kbin.Reader) {
	*m = milestone{epoch: firstEpoch}
	if value != nil {
		*m = readMilestone(value)
	}
}

func (g *Group) applyPattern(text string, value *kbin.Reader) {
	if value == nil {
		delete(g.patterns, text)
		return
	}
	if g.patterns[text] == nil {
		g.patterns[text] = &pattern{}
	}
	g.patterns[text].matches = slices.Sorted(slices.Values(readMatches(value)))
}

func (g *Group) applyMember(recordType int16, id string, value *kbin.Reader) {
	m := g.members[id]
	if m == nil {
		m = newMember(id)
		g.members[id], m.sight = m, g.sight
		g.renew(m, g.cfg.Timing(g.id))
	}
	switch recordType {
	case profileRecord:
		g.setProfile(m, readOr(value, readProfile, newMember(id).profile))
	case targetRecord:
		m.target = readOr(value, readTarget, nil)
	case holdingRecord:
		g.setHolding(m, readOr(value, readHolding, holding{}))
	}
	if value != nil {
		m.stored |= 1 << recordType
	} else if m.stored &^= 1 << recordType; m.stored == 0 {
		delete(g.members, id)
	}
}

func readOr[T any](value *kbin.Reader, read func(*kbin.Reader) T, deleted T) T {
	if value == nil {
		return deleted
	}
	return read(value)
}

func (g *Group) setProfile(m *member, p profile) {
	if g.statics[m.instance] == m {
		delete(g.statics, m.instance)
	}
	if p.instance != "" {
		g.statics[p.instance] = m
	}
	m.profile, g.subscribed = p, nil
}

func (g *Group) setHolding(m *member, h holding) {
	g.countHolders(m.holding, -1)
	g.countHolders(h, +1)
	m.holding = h
	g.timeRevocation(m)
}

func (g *Group) countHolders(h holding, change int) {
	for _, held := range []grants{h.assigned, h.revoking} {
		for p := range held {
			if g.holders[p] += change; g.holders[p] == 0 {
				delete(g.holders, p)
			}
		}
	}
}
