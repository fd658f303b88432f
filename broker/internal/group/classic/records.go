package classic

import (
	"bytes"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/coordinator"
)

const (
	// RecordType begins the key of a classic group's one record, Kafka's GroupMetadata.
	RecordType = 2
	// Kafka writes valueVersion, and reads up to maxValueVersion.
	valueVersion, maxValueVersion = 3, 4
)

// Create writes the first record of a group that is Gone.
func (g *Group) Create(s *coordinator.Step) { g.write(s, g.snapshot(s.Now, nil)) }

// Delete writes the tombstone of a group that is Empty.
func (g *Group) Delete(s *coordinator.Step) { s.Write(coordinator.Record{Key: g.key()}) }

func (g *Group) key() []byte {
	return (&kmsg.GroupMetadataKey{Version: RecordType, Group: g.id}).AppendTo(nil)
}

func (g *Group) write(s *coordinator.Step, v *kmsg.GroupMetadataValue) {
	value := v.AppendTo(nil)
	if value == nil { // which would delete the group
		panic(fmt.Sprintf("classic: a string is too long for the record of group %.100q", g.id))
	}
	s.Write(coordinator.Record{Key: g.key(), Value: value})
}

// snapshot describes the present generation. assignment is called for each member.
func (g *Group) snapshot(now time.Time, assignment func(*member) []byte) *kmsg.GroupMetadataValue {
	v := &kmsg.GroupMetadataValue{
		Version: valueVersion, ProtocolType: g.protocolType, Generation: g.generation, CurrentStateTimestamp: now.UnixMilli(),
	}
	if len(g.members) > 0 {
		v.Protocol, v.Leader = &g.protocol, &g.leader
	}
	for _, m := range g.byAge() {
		v.Members = append(v.Members, kmsg.GroupMetadataValueMember{
			MemberID: m.id, InstanceID: m.instance, ClientID: m.client.ID, ClientHost: m.client.Host,
			RebalanceTimeoutMillis: int32(m.rebalanceTimeout.Milliseconds()), SessionTimeoutMillis: int32(m.sessionTimeout.Milliseconds()),
			Subscription: m.metadata(g.protocol), Assignment: assignment(m),
		})
	}
	return v
}

// saveStaticIDs puts the ids that static members are about to learn into the stored
// generation. A successor that knew only their old ones would fence them, which
// their clients take as fatal.
func (g *Group) saveStaticIDs(s *coordinator.Step) {
	if len(g.instances) == 0 {
		return
	}
	v, changed := g.recall(), false
	for i, old := range v.Members {
		if old.InstanceID == nil {
			continue
		}
		if m := g.instances[*old.InstanceID]; m != nil && m.id != old.MemberID {
			v.Members[i].MemberID, changed = m.id, true
			if *v.Leader == old.MemberID {
				v.Leader = &m.id
			}
		}
	}
	if changed {
		g.write(s, v)
	}
}

// Apply takes the group's record. At load it only keeps it for Resume. Live, it lets
// an assignment take effect.
func (g *Group) Apply(r coordinator.Record) error {
	if r.Value == nil {
		*g = *New(g.id, g.cfg, g.logger)
		return nil
	}
	stored := bytes.Clone(r.Value)
	v, err := decode(stored)
	if err != nil {
		return fmt.Errorf("classic group %.100q: %w", g.id, err)
	}
	g.stored = stored
	if v.Generation != g.generation {
		return nil
	}
	g.unsaved = false
	if g.state == completing {
		g.state = stable
	}
	g.since = stateTime(v)
	for _, saved := range v.Members {
		if m := g.members[saved.MemberID]; m != nil {
			m.assignment = saved.Assignment
		}
	}
	return nil
}

// Resume takes up the stored generation after a load. Each member has a whole session
// to find this coordinator.
func (g *Group) Resume(now time.Time) {
	v := g.recall()
	g.generation, g.protocolType, g.since = v.Generation, v.ProtocolType, stateTime(v)
	if len(v.Members) == 0 {
		return
	}
	g.state, g.protocol, g.leader = stable, *v.Protocol, *v.Leader
	for _, saved := range v.Members {
		m := &member{
			id: saved.MemberID, instance: saved.InstanceID, client: Client{saved.ClientID, saved.ClientHost}, assignment: saved.Assignment,
			sessionTimeout: millis(saved.SessionTimeoutMillis), rebalanceTimeout: millis(saved.RebalanceTimeoutMillis),
		}
		if saved.RebalanceTimeoutMillis == -1 {
			m.rebalanceTimeout = m.sessionTimeout
		}
		g.add(m)
		g.setProtocols(m, []protocol{{g.protocol, saved.Subscription}})
		g.renew(m, now)
	}
	g.topics = g.subscribed()
	if len(g.members) > g.cfg.MaxSize {
		g.beginJoins(now)
	}
}

// recall returns the stored record, which Apply has checked.
func (g *Group) recall() *kmsg.GroupMetadataValue {
	v, err := decode(g.stored)
	if err != nil {
		panic(fmt.Sprintf("classic: group %.100q is used without a record: %v", g.id, err))
	}
	return v
}

// decode returns a value whose bytes are those of its argument.
func decode(value []byte) (*kmsg.GroupMetadataValue, error) {
	var v kmsg.GroupMetadataValue
	err := v.ReadFrom(value)
	switch {
	case v.Version < 0 || v.Version > maxValueVersion:
		return nil, fmt.Errorf("its record has the unknown version %d", v.Version)
	case err != nil:
		return nil, fmt.Errorf("its record is malformed: %w", err)
	case len(v.Members) > 0 && (v.Protocol == nil || v.Leader == nil):
		return nil, fmt.Errorf("its record has %d members, but lacks a protocol or a leader", len(v.Members))
	}
	return &v, nil
}

func stateTime(v *kmsg.GroupMetadataValue) time.Time {
	if v.CurrentStateTimestamp < 0 {
		return time.Time{}
	}
	return time.UnixMilli(v.CurrentStateTimestamp)
}
