package replica

import (
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// maxOpening bounds the logs that are created, recovered or removed at once. All
// mostly wait for the disk, which can merge their syncs.
const maxOpening = 32

// apply makes the partitions match im. It costs little for what is unchanged,
// which keeps its address from one image to the next.
func (m *Manager) apply(im *meta.Image, self meta.Member) error {
	m.cfg.Engine.Witness(RevisionOf(im))
	last := m.current.Load()
	// First, since a new topic may have the name of one that has gone.
	var removing errgroup.Group
	removing.SetLimit(maxOpening)
	for id, t := range last.topics {
		if im.TopicByID(id) == nil {
			// A deletion moves the catalog, even if its tombstone has gone too.
			m.remove(t, im.CatalogRevision != last.image.CatalogRevision, &removing)
		}
	}
	if err := removing.Wait(); err != nil {
		m.cfg.Logger.Error("cannot remove the files of a deleted topic; trying again", "error", err)
	}

	next := &holdings{image: im, self: self, topics: make(map[meta.TopicID]*topic, len(last.topics)), replaced: make(chan struct{})}
	var opening errgroup.Group
	opening.SetLimit(maxOpening)
	for _, now := range im.Topics() {
		t := last.topics[now.ID]
		if t == nil || t.meta != now || self != last.self {
			t = m.update(t, now, self, &opening)
		}
		next.topics[now.ID] = t
	}
	if err := opening.Wait(); err != nil {
		return err
	}
	m.current.Store(next)
	close(last.replaced)
	return nil
}

// update returns the successor of last, which is nil for a new topic. It is
// whole once opening has ended.
func (m *Manager) update(last *topic, now *meta.Topic, self meta.Member, opening *errgroup.Group) *topic {
	t := &topic{meta: now, partitions: make([]*Partition, len(now.Partitions))}
	if last != nil && last.meta.Revision == now.Revision {
		t.settings = last.settings
	} else {
		t.settings = new(m.cfg.Settings.Topic(now.Config))
	}
	for index, state := range now.Partitions {
		r := role{state: state, settings: t.settings, leader: self != meta.NoLeader && state.Leader == self}
		if p := last.partition(index); p != nil {
			m.assign(p, r)
			t.partitions[index] = p
		} else if m.holds(state) {
			opening.Go(func() (err error) {
				t.partitions[index], err = m.open(tier.ID{Topic: now.Name, TopicID: now.ID, Partition: int32(index)}, r)
				return err
			})
		}
	}
	return t
}

func (m *Manager) open(id tier.ID, r role) (*Partition, error) {
	log, err := m.cfg.Engine.OpenLog(id, r.settings.Log, r.logState())
	if err != nil {
		return nil, err
	}
	p := &Partition{id: id, log: log}
	p.role.Store(&role{})
	m.assign(p, r)
	return p, nil
}

// assign pushes a role down into the partition's log.
func (m *Manager) assign(p *Partition, r role) {
	last := *p.role.Load()
	if r == last {
		return
	}
	if r.settings != last.settings {
		p.log.Configure(r.settings.Log)
		m.cfg.Retention.Set(p.log, r.settings.Policy)
	}
	p.log.Update(r.logState())
	p.log.SetReplicas(r.state.Epoch, tier.Replicas{End: r.replicated()})
	p.role.Store(new(r))
}

// remove closes a topic's partitions. It keeps their files unless the topic was
// deleted, rather than lost from etcd.
func (m *Manager) remove(t *topic, deleted bool, removing *errgroup.Group) {
	retire := m.cfg.Engine.SetAside
	if deleted {
		retire = m.cfg.Engine.Remove
	}
	for _, p := range t.partitions {
		if p != nil {
			m.cfg.Retention.Forget(p.log)
			removing.Go(func() error { return retire(p.id) })
		}
	}
}
