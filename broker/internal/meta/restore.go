package meta

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// placedRun is how many partitions of a restored topic share a placement. With as many
// replicas as a transition allows they still fit one change.
const placedRun = 250

// ErrRestoring is why no image can be made of an etcd that a restore has not finished with.
var ErrRestoring = errors.New("a restore is under way there, or was interrupted: run 'firn restore' to its end before starting brokers")

// Restore says how a generation came from the bucket. It never changes.
type Restore struct {
	// Brokers are those that held replicas before, or were kept, sorted.
	Brokers []int32 `json:"brokers,omitempty"`
	// Kept are the brokers whose disks survived, sorted.
	Kept []int32 `json:"kept,omitempty"`
	// DescribedGeneration and DescribedRevision are those of the description that it came
	// from. The revision is 0 if there was none.
	DescribedGeneration int32 `json:"described_generation"`
	DescribedRevision   int64 `json:"described_revision"`
	// OffsetsTopic is the topic whose empty partitions take groups' offsets from the bucket, or zero.
	OffsetsTopic TopicID `json:"offsets_topic,omitzero"`
}

// A Claim reserves an etcd for a restore. Its key is written first and last, and every
// write between is conditional on it, so none of one attempt can land in another.
type Claim struct {
	Cluster Cluster `json:"-"`
	// Token is random. In the bucket it says which etcd the generation belongs to.
	Token string `json:"token"`
	// Attempt counts the runs of the restore on this etcd, from 1.
	Attempt  int32 `json:"attempt"`
	Complete bool  `json:"complete"`

	Revision int64 `json:"-"` // of its key; 0 if there is none
}

// restoreValue has an empty Restore until the claim is complete.
type restoreValue struct {
	Claim
	Restore
}

// ClaimKeys are the keys that ReadClaim needs.
func ClaimKeys() []string { return []string{clusterKey, restoreKey} }

// ReadClaim returns what those of ClaimKeys that exist say. A cluster that was never
// restored has a claim with no more than its identity.
func ReadClaim(keys []Event) (Claim, error) {
	var v restoreValue
	b := newBuilder(Empty(), 0)
	for _, e := range keys {
		var err error
		if e.Key == clusterKey {
			err = b.applyCluster(e)
		} else {
			v.Revision, err = e.decode(&v)
		}
		if err != nil {
			return Claim{}, fmt.Errorf("key %s: %w", e.Key, err)
		}
	}
	v.Cluster = b.Cluster
	return v.Claim, nil
}

// Epoch is the leader epoch in which the attempt writes to the bucket. It is above those
// of earlier attempts, and below that of every leader to come.
func (cl Claim) Epoch() int32 { return cl.Cluster.FirstEpoch() + cl.Attempt }

// Stake takes the etcd from whichever attempt wrote the claim at cl.Revision, and drops
// what that one restored.
func (cl Claim) Stake() Change {
	c := cl.change()
	if cl.Revision == 0 {
		c.require(clusterKey, 0) // A broker may be creating one.
	}
	for _, dir := range []string{topicsDir, partitionsDir, tombstonesDir, aclsDir, quotasDir, settingsDir} {
		c.Writes = append(c.Writes, Write{Op: DeletePrefix, Key: dir})
	}
	c.put(clusterKey, clusterValue{Version: FormatVersion, ID: cl.Cluster.ID, Generation: cl.Cluster.Generation})
	c.put(restoreKey, restoreValue{Claim: cl})
	return c
}

// Finish lets brokers start.
func (cl Claim) Finish(r Restore) Change {
	c := cl.change()
	cl.Complete = true
	c.put(restoreKey, restoreValue{Claim: cl, Restore: r})
	c.touchCatalog()
	return c
}

func (cl Claim) change() (c Change) {
	c.require(restoreKey, cl.Revision)
	return c
}

func (b *builder) applyRestore(e Event) error {
	var v restoreValue
	if _, err := e.decode(&v); err != nil || e.Deleted {
		return err
	}
	if !v.Complete {
		return ErrRestoring
	}
	b.Restore = &v.Restore
	return nil
}

// Contents is what a restore puts into etcd.
type Contents struct {
	Topics     []RestoredTopic
	Tombstones []Tombstone
	Defaults   map[string]string // the live settings of all brokers
	ACLs       []ACL
	Quotas     map[Entity]Quota
}

// RestoredTopic is a topic as a restore brings it back.
type RestoredTopic struct {
	ID         TopicID
	Name       string
	Config     map[string]string
	Partitions []RestoredPartition
}

// RestoredPartition begins with no leader and an empty ISR. Its replicas are the former
// ones until the controller gives it to the brokers that come.
type RestoredPartition struct {
	Former   []int32
	Pointer  Pointer
	LogStart int64
}

// Fill returns the changes that come between Stake and Finish. It fails if brokers
// could not load the result.
func (cl Claim) Fill(contents Contents) ([]Change, error) {
	all, err := contents.puts(cl.Epoch())
	if err != nil {
		return nil, err
	}
	events := make([]Event, len(all.Writes))
	var changes []Change
	for i, w := range all.Writes {
		events[i] = Event{Key: w.Key, Value: w.Value, Revision: 1}
		one := Change{Writes: []Write{w}}
		if len(changes) == 0 || !changes[len(changes)-1].merge(one) {
			if changes = append(changes, cl.change()); !changes[len(changes)-1].merge(one) {
				return nil, fmt.Errorf("key %s: %w", w.Key, one.checkSize())
			}
		}
	}
	_, err = Empty().Apply(events, 1)
	return changes, err
}

func (contents Contents) puts(epoch int32) (c Change, err error) {
	names := map[string]string{}
	for _, t := range contents.Topics {
		if other, taken := names[foldName(t.Name)]; taken {
			return c, fmt.Errorf("topic %q collides with topic %q", t.Name, other)
		}
		names[foldName(t.Name)] = t.Name
		if err := t.put(&c, epoch); err != nil {
			return c, err
		}
	}
	for _, t := range contents.Tombstones {
		c.put(tombstoneKey(t.ID), tombstoneValue{Name: t.Name})
	}
	if len(contents.Defaults) > 0 {
		c.put(settingsKey(NoBroker), settingsValue{Config: contents.Defaults})
	}
	for _, a := range contents.ACLs {
		c.put(a.key(), struct{}{})
	}
	for _, e := range slices.SortedFunc(maps.Keys(contents.Quotas), Entity.compare) {
		c.put(e.key(), quotaValue{Limits: contents.Quotas[e]})
	}
	if len(contents.ACLs) > 0 {
		c.put(aclsDir, struct{}{})
	}
	if len(contents.Quotas) > 0 {
		c.put(quotasDir, struct{}{})
	}
	return c, nil
}

func (t RestoredTopic) put(c *Change, epoch int32) error {
	if err := CheckName(t.Name); err != nil {
		return err
	}
	c.put(topicKey(t.Name), topicValue{ID: t.ID, Name: t.Name, Partitions: len(t.Partitions), Config: t.Config})
	for first := 0; first < len(t.Partitions); first += placedRun {
		v := placedValue{Epoch: epoch, Restored: true}
		for i, p := range t.Partitions[first:min(first+placedRun, len(t.Partitions))] {
			if len(p.Former) == 0 {
				return fmt.Errorf("partition %s-%d has no replicas", t.Name, first+i)
			}
			v.Replicas, v.ISR = append(v.Replicas, p.Former), append(v.ISR, nil)
		}
		c.put(partitionKey(t.ID, placedKind, int32(first)), v)
	}
	for i, p := range t.Partitions {
		if p.Pointer != (Pointer{}) {
			c.put(partitionKey(t.ID, pointerKind, int32(i)), p.Pointer)
		}
		if p.LogStart > 0 {
			c.put(partitionKey(t.ID, startKind, int32(i)), startValue{Offset: p.LogStart})
		}
	}
	return nil
}
