package config

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	groupSession    = "consumer.session.timeout.ms"
	groupHeartbeat  = "consumer.heartbeat.interval.ms"
	groupAssignment = "consumer.assignment.interval.ms"
)

// A groupSetting is one that a group can have of its own. It names the broker
// settings that are its default and its bounds.
type groupSetting struct{ broker, least, most string }

var groupSettings = map[string]groupSetting{
	groupSession:    {"group.consumer.session.timeout.ms", "group.consumer.min.session.timeout.ms", "group.consumer.max.session.timeout.ms"},
	groupHeartbeat:  {"group.consumer.heartbeat.interval.ms", "group.consumer.min.heartbeat.interval.ms", "group.consumer.max.heartbeat.interval.ms"},
	groupAssignment: {"group.consumer.assignment.interval.ms", "group.consumer.min.assignment.interval.ms", "group.consumer.max.assignment.interval.ms"},
}

// Group resolves a group's own settings against the broker's defaults.
func (b *Broker) Group(own map[string]string) ConsumerGroups {
	g := b.Groups.Consumer
	if len(own) == 0 {
		return g
	}
	if session, heartbeat := b.groupValue(groupSession, own), b.groupValue(groupHeartbeat, own); heartbeat < session {
		g.Session, g.Heartbeat = duration(session), duration(heartbeat)
	}
	g.Assignment = duration(b.groupValue(groupAssignment, own))
	return g
}

// groupValue holds a group's own value within this broker's bounds, which may not
// be those of the broker that took it.
func (b *Broker) groupValue(name string, own map[string]string) int64 {
	g := groupSettings[name]
	text, err := brokerSettings[g.broker].kind.parse(own[name])
	if err != nil {
		return b.get(g.broker).int64()
	}
	return min(max(value(text).int64(), b.get(g.least).int64()), b.get(g.most).int64())
}

// CheckGroup validates the whole set of a group's own settings, and returns the
// values to store. Its errors wrap kerr.InvalidConfig.
func (b *Broker) CheckGroup(_, next map[string]string) (map[string]string, error) {
	var changes []Change
	for _, name := range slices.Sorted(maps.Keys(next)) {
		changes = append(changes, Change{Name: name, Op: kmsg.IncrementalAlterConfigOpSet, Value: new(next[name])})
	}
	return b.AlterGroup(nil, changes)
}

// AlterGroup applies changes to a group's own settings, and checks them as
// CheckGroup does. It leaves old as it is.
func (b *Broker) AlterGroup(old map[string]string, changes []Change) (map[string]string, error) {
	own := map[string]string{}
	maps.Copy(own, old)
	if err := applyOnce(changes, func(c Change) error { return b.applyToGroup(own, c) }); err != nil {
		return nil, err
	}
	if session, heartbeat := b.groupValue(groupSession, own), b.groupValue(groupHeartbeat, own); session <= heartbeat {
		return nil, invalid("%s=%d is not above %s=%d, so every member would seem to have failed", groupSession, session, groupHeartbeat, heartbeat)
	}
	return own, nil
}

func (b *Broker) applyToGroup(own map[string]string, c Change) error {
	if c.Op == kmsg.IncrementalAlterConfigOpDelete {
		delete(own, c.Name)
		return nil
	}
	g, ok := groupSettings[c.Name]
	if !ok {
		return invalid("Firn has no group setting %.100q; it has %s, %s and %s", c.Name, groupSession, groupHeartbeat, groupAssignment)
	}
	s := brokerSettings[g.broker]
	if err := c.check(s); err != nil {
		return err
	}
	text, err := s.parseSent(c.Name, *c.Value)
	if err != nil {
		return err
	}
	own[c.Name] = text
	return b.checkWithin(g, c.Name, value(text).int64())
}

// checkWithin holds a value, given under name, against a setting's bounds.
func (b *Broker) checkWithin(g groupSetting, name string, n int64) error {
	if least, most := b.get(g.least).int64(), b.get(g.most).int64(); n < least || n > most {
		return invalid("%s cannot be %d: it must be from %d to %d, the broker's %s and %s", name, n, least, most, g.least, g.most)
	}
	return nil
}

// DescribeGroup lists every group setting, by name, for a group with the given
// settings of its own.
func (b *Broker) DescribeGroup(own map[string]string) []Entry {
	var entries []Entry
	for _, name := range slices.Sorted(maps.Keys(groupSettings)) {
		key := groupSettings[name].broker
		chain := b.chain(key)
		if text, ok := own[name]; ok {
			chain = slices.Insert(chain, 0, Synonym{name, &text, kmsg.ConfigSourceGroupConfig})
		}
		entries = append(entries, brokerSettings[key].entry(name, chain[0].Value, chain[0].Source, chain))
	}
	return entries
}
