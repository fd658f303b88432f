package meta

import (
	"fmt"
	"slices"
)

// builder makes the next image. It starts out sharing everything with the last
// one, and copies a list or a topic when it first changes it.
type builder struct {
	Image
	owned         map[*Topic]bool // made by this builder, so still free to change
	ownTopics     bool
	ownTombstones bool
	registered    bool // some broker has started again
}

func newBuilder(im *Image, revision int64) *builder {
	b := &builder{Image: *im, owned: map[*Topic]bool{}}
	b.Revision = revision
	return b
}

func (b *builder) finish() (*Image, error) {
	for t := range b.owned {
		if i := slices.Index(t.Partitions, nil); i >= 0 {
			return nil, fmt.Errorf("partition %d of topic %s has no placement", i, t.Name)
		}
	}
	if b.registered {
		b.depose()
	}
	im := b.Image
	return &im, nil
}

// depose ends the leaderships of processes that have a successor.
func (b *builder) depose() {
	for _, t := range b.topics {
		for i, p := range t.Partitions {
			if p.Leader != NoLeader && !b.latest(p.Leader.ID, p.leaderStart) {
				deposed := *p
				deposed.Leader = NoLeader
				b.editTopic(t.ID).Partitions[i] = &deposed
			}
		}
	}
}

func (b *builder) latest(id int32, start int64) bool {
	broker := b.Broker(id)
	return broker != nil && broker.Start == start
}

func (b *builder) setState(p *Partition, v stateValue) {
	p.Replicas, p.Move, p.Epoch, p.ISR, p.Electable = v.Replicas, v.Move, v.Epoch, v.ISR, v.Electable
	p.Former, p.Leader, p.leaderStart = v.Former, NoLeader, 0
	if v.Leader != nil {
		p.leaderStart = v.Leader.Start
		if b.latest(v.Leader.ID, v.Leader.Start) {
			p.Leader = v.Leader.Member
		}
	}
	b.RolesRevision = b.Revision
}

// setBroker stores broker, or drops it once neither of its keys exists.
func (b *builder) setBroker(broker *Broker) {
	b.brokers = slices.Clone(b.brokers)
	if broker.revision == 0 && !broker.Live {
		b.brokers = remove(b.brokers, broker.ID, compareBroker)
	} else {
		b.brokers = upsert(b.brokers, broker, broker.ID, compareBroker)
	}
	b.RolesRevision = b.Revision
}

// setTombstone stores t, or drops it if it has no revision.
func (b *builder) setTombstone(t Tombstone) {
	if !b.ownTombstones {
		b.tombstones, b.ownTombstones = slices.Clone(b.tombstones), true
	}
	if t.Revision == 0 {
		b.tombstones = remove(b.tombstones, t.ID, compareTombstone)
	} else {
		b.tombstones = upsert(b.tombstones, t, t.ID, compareTombstone)
	}
}

// editTopic returns the topic, or nil, as a value that may be changed. Its
// partitions are still shared.
func (b *builder) editTopic(id TopicID) *Topic {
	t := b.TopicByID(id)
	if t == nil || b.owned[t] {
		return t
	}
	edited := *t
	edited.Partitions = slices.Clone(t.Partitions)
	b.setTopic(&edited)
	return &edited
}

func (b *builder) setTopic(t *Topic) {
	b.copyTopicLists()
	b.topics = upsert(b.topics, t, t.Name, compareName)
	b.topicsByID = upsert(b.topicsByID, t, t.ID, compareID)
	b.owned[t] = true
}

func (b *builder) removeTopic(folded string) {
	i := slices.IndexFunc(b.topics, func(t *Topic) bool { return t.folded == folded })
	if i < 0 {
		return
	}
	t := b.topics[i]
	b.copyTopicLists()
	b.topics = slices.Delete(b.topics, i, i+1)
	b.topicsByID = remove(b.topicsByID, t.ID, compareID)
	delete(b.owned, t)
}

func (b *builder) copyTopicLists() {
	if !b.ownTopics {
		b.topics, b.topicsByID, b.ownTopics = slices.Clone(b.topics), slices.Clone(b.topicsByID), true
	}
}

func upsert[E, K any](sorted []E, element E, key K, compare func(E, K) int) []E {
	i, found := slices.BinarySearchFunc(sorted, key, compare)
	if !found {
		return slices.Insert(sorted, i, element)
	}
	sorted[i] = element
	return sorted
}

func remove[E, K any](sorted []E, key K, compare func(E, K) int) []E {
	if i, found := slices.BinarySearchFunc(sorted, key, compare); found {
		return slices.Delete(sorted, i, i+1)
	}
	return sorted
}
