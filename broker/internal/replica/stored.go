package replica

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// clearAway deals with the stored logs that im has no place for. Only a tombstone
// or a move proves that one is unwanted: etcd may have lost the others.
func (m *Manager) clearAway(im *meta.Image) (failure error) {
	for _, id := range m.cfg.Engine.Stored() {
		var err error
		switch t := im.TopicByID(id.TopicID); {
		case im.Deleted(id.TopicID):
			err = m.cfg.Engine.Remove(id)
		case t.Partition(id.Partition) == nil || t.Name != id.Topic:
			err = m.cfg.Engine.SetAside(id)
		case !m.holds(t.Partition(id.Partition)):
			err = m.cfg.Engine.Remove(id)
		}
		failure = cmp.Or(failure, err)
	}
	if failure == nil {
		m.cfg.Engine.Reconciled()
	}
	return failure
}

func (m *Manager) holds(p *meta.Partition) bool {
	return p != nil && slices.Contains(p.Replicas, m.cfg.Settings.NodeID)
}

// checkMissing looks for partitions that should be stored and are not. After a
// disk is replaced they start again from the bucket. If a log dir has only been
// left out, though, that would reuse the offsets of records that still exist.
func (m *Manager) checkMissing(im *meta.Image) (missing []tier.ID, err error) {
	stored := map[tier.ID]bool{}
	for _, id := range m.cfg.Engine.Stored() {
		stored[id] = true
	}
	var onlyCopy bool
	for _, t := range im.Topics() {
		for index, p := range t.Partitions {
			if id := (tier.ID{Topic: t.Name, TopicID: t.ID, Partition: int32(index)}); m.holds(p) && !p.Unplaced() && !stored[id] {
				missing, onlyCopy = append(missing, id), onlyCopy || len(p.Replicas) == 1
			}
		}
	}
	if len(missing) == 0 {
		return nil, nil
	}
	last, dirs := im.Broker(m.cfg.Settings.NodeID), m.cfg.Engine.Identity().Directories
	if onlyCopy && last != nil && len(dirs) < len(last.Directories) {
		return nil, fmt.Errorf("this broker last ran on %d log dirs, log.dirs now names %d, and partitions such as %s are in none of them: "+
			"put the missing directory back into log.dirs. If its disk is lost, name an empty directory in its place, "+
			"which gives up the records that were not yet in the bucket", len(last.Directories), len(dirs), missing[0])
	}
	m.cfg.Logger.Warn("some partitions have no directory, and start again from the bucket and the other replicas",
		"partitions", len(missing), "first", missing[0].String())
	return missing, nil
}

// anyLost reports whether a log that could be elected was missing or is offline.
func (m *Manager) anyLost(missing []tier.ID) bool {
	wasMissing := map[tier.ID]bool{}
	for _, id := range missing {
		wasMissing[id] = true
	}
	ours := func(member meta.Member) bool { return member.ID == m.cfg.Settings.NodeID }
	for p := range m.current.Load().all {
		state := p.role.Load().state
		if _, err := p.log.Offsets(); (err != nil || wasMissing[p.id]) && slices.ContainsFunc(slices.Concat(state.ISR, state.Electable), ours) {
			return true
		}
	}
	return false
}
