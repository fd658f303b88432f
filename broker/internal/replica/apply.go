package replica

import (
	"maps"
	"reflect"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/broker/internal/config"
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
	next := &holdings{image: im, company: last.company, topics: maps.Clone(last.topics), replaced: make(chan struct{})}
	if self != last.self || !slices.Equal(im.Brokers(), last.brokers) {
		next.company = &company{self: self, brokers: im.Brokers()}
	}
	if next.defaults = last.defaults.At(im); next.defaults != last.defaults {
		m.enforce(next.defaults)
	}
	// First, since a new topic may have the name of one that has gone.
	m.removeUnwanted(last, im)
	keeping := im.Keeping()
	settled := last.image.Keeping() && !keeping
	if settled {
		if err := m.clearAway(im); err != nil {
			m.cfg.Logger.Error("cannot clear away a partition that the restored cluster has no place for; the next start tries again", "error", err)
		}
	}

	type vacancy struct {
		id   tier.ID
		duty duty
		slot **Partition
	}
	var vacancies []vacancy
	for gone, now := range im.TopicsSince(last.image) {
		if now == nil {
			delete(next.topics, gone.ID)
		}
	}
	unaffected := last.image
	if next.company != last.company || next.defaults != last.defaults || settled {
		unaffected = meta.Empty()
	}
	for before, now := range im.TopicsSince(unaffected) {
		if now == nil {
			continue
		}
		was := last.topics[now.ID]
		t := succeed(was, now, next.defaults)
		next.topics[now.ID] = t
		if before != nil && t.settings != was.settings {
			before = nil
		}
		for index, state := range now.Partitions {
			if state == before.Partition(int32(index)) {
				t.partitions[index] = was.partitions[index]
				continue
			}
			if keeping || state.Unplaced() || !m.holds(state) {
				continue
			}
			d := duty{state: state, settings: t.settings, company: next.company}
			if t.partitions[index] = was.partition(index); t.partitions[index] != nil {
				m.assign(t.partitions[index], d)
			} else {
				vacancies = append(vacancies, vacancy{tier.ID{Topic: now.Name, TopicID: now.ID, Partition: int32(index)}, d, &t.partitions[index]})
			}
		}
	}
	// A failover does not wait for new logs.
	m.dispatch(next.company)

	var opening errgroup.Group
	opening.SetLimit(maxOpening)
	for _, v := range vacancies {
		opening.Go(func() error {
			log, err := m.cfg.Engine.OpenLog(v.id, v.duty.settings.Log, v.duty.logState())
			*v.slot = &Partition{manager: m, id: v.id, log: log}
			return err
		})
	}
	if err := opening.Wait(); err != nil {
		return err
	}
	for _, v := range vacancies {
		m.assign(*v.slot, v.duty)
	}
	m.dispatch(next.company)
	m.current.Store(next)
	close(last.replaced)
	return nil
}

// succeed returns the successor of last, which is nil for a new topic, without
// its partitions.
func succeed(last *topic, now *meta.Topic, defaults *config.Broker) *topic {
	t := &topic{meta: now, defaults: defaults, partitions: make([]*Partition, len(now.Partitions))}
	if last != nil && last.meta.Revision == now.Revision && last.defaults == defaults {
		t.settings = last.settings
		return t
	}
	t.settings = new(defaults.Topic(now.Config))
	t.settings.Log.Essential = meta.Internal(now.Name)
	// New settings restart a follower's fetch, and most changes, such as a throttle, touch no topic.
	if last != nil && reflect.DeepEqual(t.settings, last.settings) {
		t.settings = last.settings
	}
	return t
}

// assign gives a partition its duty.
func (m *Manager) assign(p *Partition, d duty) {
	last := duty{state: d.state, company: &company{self: meta.NoLeader}}
	if r := p.role.Load(); r != nil {
		last = r.duty
	}
	if d == last {
		return
	}
	if d.settings != last.settings {
		p.log.Configure(d.settings.Log)
		m.cfg.Retention.Set(p.log, d.settings.Policy)
	}
	p.assume(d)
	if last.leads() && !d.leads() {
		p.release()
	}
	// With new settings a follower may have something new to tell its leader.
	if d.source() != last.source() || d.state.Epoch != last.state.Epoch || d.settings != last.settings {
		m.redirect(p, last.source(), d.source(), d.state.Epoch)
	}
	if d.leads() && last.leads() {
		m.shrinks.Add(countAbsent(last.state.ISR, d.state.ISR))
		m.expands.Add(countAbsent(d.state.ISR, last.state.ISR))
	}
}

func countAbsent(members, from []meta.Member) (n int64) {
	for _, m := range members {
		if !slices.Contains(from, m) {
			n++
		}
	}
	return n
}

// removeUnwanted closes the partitions that im has deleted or moved away. It
// keeps the files of a topic that was lost from etcd rather than deleted.
func (m *Manager) removeUnwanted(last *holdings, im *meta.Image) {
	var removing errgroup.Group
	removing.SetLimit(maxOpening)
	for was, now := range im.TopicsSince(last.image) {
		if was == nil {
			continue
		}
		retire := m.cfg.Engine.Remove
		// A deletion moves the catalog, even if its tombstone has gone too.
		if now == nil && im.CatalogRevision == last.image.CatalogRevision {
			retire = m.cfg.Engine.SetAside
		}
		for index, p := range last.topics[was.ID].partitions {
			if state := now.Partition(int32(index)); p == nil || state == was.Partitions[index] || m.holds(state) {
				continue
			}
			d := p.role.Load().duty
			d.company = &company{self: meta.NoLeader}
			m.assign(p, d)
			m.cfg.Retention.Forget(p.log)
			removing.Go(func() error { return retire(p.id) })
		}
	}
	if err := removing.Wait(); err != nil {
		m.cfg.Logger.Error("cannot remove the files of a partition that is no longer here; trying again", "error", err)
	}
}
