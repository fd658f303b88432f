package replica

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/peer"
	"github.com/firn/firn/tier"
)

// isolationCheck spaces, and bounds, the probes of a broker that cannot reach etcd.
const isolationCheck = 500 * time.Millisecond

// Sight answers another broker's probe.
func (m *Manager) Sight(topics []meta.TopicID) peer.Sight {
	h := m.current.Load()
	s := peer.Sight{Cluster: h.image.Cluster.ID, Broker: m.process.ID, Start: m.process.Start, Revision: h.image.Revision}
	for _, b := range h.image.Brokers() {
		if b.Live || leadsAny(h.image, b.ID) {
			s.Present = append(s.Present, b.ID)
		}
	}
	seen := map[*topic]bool{nil: true}
	for _, id := range topics {
		t := h.topics[id]
		if seen[t] {
			continue
		}
		seen[t] = true
		for p := range t.all {
			if o, err := p.log.Offsets(); err == nil {
				s.Logs = append(s.Logs, peer.Log{Topic: id, Index: p.id.Partition, LastEpoch: o.LastEpoch, End: o.End})
			} else if _, err := p.log.Tail(); errors.Is(err, tier.ErrDamaged) {
				s.Logs = append(s.Logs, peer.Log{Topic: id, Index: p.id.Partition, LastEpoch: -1, End: -1})
			}
		}
	}
	return s
}

func leadsAny(im *meta.Image, id int32) bool {
	return slices.ContainsFunc(im.Topics(), func(t *meta.Topic) bool {
		return slices.ContainsFunc(t.Partitions, func(p *meta.Partition) bool { return p.Leader.ID == id })
	})
}

// Survey returns where the logs of these topics end on the process b.
func (m *Manager) Survey(ctx context.Context, b *meta.Broker, topics []meta.TopicID) (_ map[meta.PartitionID]meta.LogEnd, err error) {
	var s peer.Sight
	if b.ID == m.process.ID && b.Start == m.process.Start {
		s = m.Sight(topics)
	} else if s, err = m.peers.Probe(ctx, m.Image().Cluster.ID, b, topics); err != nil {
		return nil, err
	}
	ends := make(map[meta.PartitionID]meta.LogEnd, len(s.Logs))
	for _, l := range s.Logs {
		ends[meta.PartitionID{Topic: l.Topic, Index: l.Index}] = meta.LogEnd{Epoch: l.LastEpoch, Offset: l.End}
	}
	return ends, nil
}

// Isolated reports whether the cluster has gone on without this broker, which
// cannot see how. What it would tell clients is out of date.
func (m *Manager) Isolated() bool { return m.Image().Revision < m.outlivedAt.Load() }

// watchIsolation tells an etcd that is down, through which leaders keep serving,
// from one that only this broker has lost.
func (m *Manager) watchIsolation(ctx context.Context) {
	for sleep(ctx, isolationCheck) {
		if m.cfg.Cluster.Trouble() == nil || m.Isolated() {
			continue
		}
		im := m.Image()
		if revision := m.outlived(ctx, im); revision > im.Revision {
			m.cfg.Logger.Warn("this broker cannot reach etcd and the others can; it serves no partition until it has caught up")
			m.outlivedAt.Store(revision)
			signal(m.reapply)
		}
	}
}

// outlived returns a revision at which some other broker sees this one as gone, or 0.
func (m *Manager) outlived(ctx context.Context, im *meta.Image) int64 {
	ctx, cancel := context.WithTimeout(ctx, isolationCheck)
	defer cancel()
	revisions := make([]int64, len(im.Brokers())+1)
	var probes sync.WaitGroup
	for i, b := range im.Brokers() {
		if b.ID != m.process.ID {
			probes.Go(func() {
				if s, err := m.peers.Probe(ctx, im.Cluster.ID, b, nil); err == nil && !slices.Contains(s.Present, m.process.ID) {
					revisions[i] = s.Revision
				}
			})
		}
	}
	probes.Wait()
	return slices.Max(revisions)
}
