package meta

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	// maxNewPartitions is Kafka's limit on what one request may create.
	maxNewPartitions = 10_000
	// maxPartitions keeps a partition's number to the five digits that the
	// longest topic name leaves in a file name.
	maxPartitions = 100_000
)

// Topic is a topic with all its partitions.
type Topic struct {
	ID         TopicID
	Name       string
	Config     map[string]string // only what was set on the topic itself
	Partitions []*Partition
	Created    int64 // the etcd revision that created it
	Revision   int64 // the last to change its settings or partition count

	folded string // Name, as its key spells it
	// placedRevision is that of its first placement, a key that is written once
	// and deleted with the topic, and so stands for the topic's existence.
	placedRevision int64
}

// Partition returns the partition with that number, or nil. A nil topic has none.
func (t *Topic) Partition(index int32) *Partition {
	if t == nil || index < 0 || int(index) >= len(t.Partitions) {
		return nil
	}
	return t.Partitions[index]
}

// Cold reports whether the bucket holds any of the topic's records.
func (t *Topic) Cold() bool {
	return slices.ContainsFunc(t.Partitions, func(p *Partition) bool { return p.Pointer.End > p.LogStart })
}

// Tombstone stands for a deleted topic until its objects are gone.
type Tombstone struct {
	ID       TopicID
	Name     string
	Revision int64 // of the deletion
}

// CheckGrowth refuses to take a topic from have to want partitions; have is 0
// for a new topic. It is cheap, and comes before any work per partition.
func CheckGrowth(have, want int) error {
	switch {
	case have == 0 && want <= 0:
		return Refuse(kerr.InvalidPartitions, "a topic needs at least one partition, not %d", want)
	case want == have:
		return Refuse(kerr.InvalidPartitions, "the topic already has %d partitions", have)
	case want < have:
		return Refuse(kerr.InvalidPartitions, "the topic has %d partitions and cannot shrink to %d", have, want)
	case want-have > maxNewPartitions:
		return Refuse(kerr.PolicyViolation, "at most %d partitions can be created at once, not %d", maxNewPartitions, want-have)
	case want > maxPartitions:
		return Refuse(kerr.InvalidPartitions, "a topic can have at most %d partitions, not %d", maxPartitions, want)
	}
	return nil
}

// CreateTopic adds a topic whose partition i lies on replicas[i].
func (im *Image) CreateTopic(id TopicID, name string, replicas [][]int32, config map[string]string) (Change, error) {
	if err := im.CheckNewName(name); err != nil {
		return Change{}, err
	}
	c, err := im.AddPartitions(&Topic{ID: id, Name: name, Config: config}, replicas)
	// A copy of this change that arrives late must not revive a deleted id.
	c.require(tombstoneKey(id), 0)
	return c, err
}

// AddPartitions appends a partition for each replica list. However many there
// are, one key holds them all, so they appear at once and with their leaders.
func (im *Image) AddPartitions(t *Topic, replicas [][]int32) (Change, error) {
	have := len(t.Partitions)
	if err := CheckGrowth(have, have+len(replicas)); err != nil {
		return Change{}, err
	}
	placement, err := im.placement(replicas)
	if err != nil {
		return Change{}, err
	}
	c := t.rewrite(have+len(replicas), t.Config)
	c.put(partitionKey(t.ID, placedKind, int32(have)), placement)
	return c, c.checkSize()
}

// placement starts each partition with its active replicas in the ISR, since
// there is nothing yet that they could lack. The first of them leads.
func (im *Image) placement(replicas [][]int32) (placedValue, error) {
	if err := im.CheckSettled(); err != nil {
		return placedValue{}, err // A kept disk may hold that name, or those partitions.
	}
	v := placedValue{
		Epoch:    im.Cluster.FirstEpoch(),
		Replicas: replicas,
		ISR:      make([][]int32, len(replicas)),
		Brokers:  map[int32]processValue{},
	}
	for i, ids := range replicas {
		for _, id := range ids {
			if b := im.Broker(id); b.Active() {
				v.ISR[i] = append(v.ISR[i], id)
				v.Brokers[id] = processValue{Incarnation: b.Incarnation, Start: b.Start}
			}
		}
		if len(v.ISR[i]) == 0 {
			return v, Refuse(kerr.InvalidReplicaAssignment, "the brokers %v are all down or stopping", ids)
		}
	}
	return v, nil
}

// Configure replaces the topic's settings.
func (t *Topic) Configure(config map[string]string) (Change, error) {
	c := t.rewrite(len(t.Partitions), config)
	return c, c.checkSize()
}

func (t *Topic) rewrite(partitions int, config map[string]string) Change {
	var c Change
	c.require(topicKey(t.Name), t.Revision)
	c.put(topicKey(t.Name), topicValue{ID: t.ID, Name: t.Name, Partitions: partitions, Config: config})
	c.touchCatalog()
	return c
}

// Delete replaces the topic and all that its partitions hold with a tombstone.
func (t *Topic) Delete() Change {
	var c Change
	c.require(topicKey(t.Name), t.Revision)
	c.Writes = append(c.Writes,
		Write{Op: Delete, Key: topicKey(t.Name)},
		Write{Op: DeletePrefix, Key: partitionsPrefix(t.ID)})
	c.put(tombstoneKey(t.ID), tombstoneValue{Name: t.Name})
	c.touchCatalog()
	return c
}

// RemoveTombstone forgets a deleted topic. The image's controller must still be one.
func (im *Image) RemoveTombstone(id TopicID) Change {
	var c Change
	c.require(controllerKey, im.controllerRevision)
	c.Writes = append(c.Writes, Write{Op: Delete, Key: tombstoneKey(id)})
	c.touchCatalog()
	return c
}
