package meta

import (
	"errors"
	"fmt"
)

// ErrFenced refuses a leader's write: the topic is gone, the leader epoch is
// over, or the pointer is not the one that the write builds on.
var ErrFenced = errors.New("fenced")

// Partition is who holds a partition, who leads it, and how much of it is tiered.
type Partition struct {
	Replicas []int32 // in order of preference
	// Leader is NoLeader from the moment that the elected broker registers
	// again, so no process ever finds itself leading in another's epoch.
	Leader    Member
	Epoch     int32
	ISR       []Member
	Electable []Member // outside the ISR, yet holding all that was committed
	Pointer   Pointer
	LogStart  int64

	leaderStart int64 // Broker.Start of the process that was elected

	// Each is 0 while its key does not exist.
	stateRevision, pointerRevision, startRevision int64
}

// Pointer names a partition's committed manifest. It is zero until the first commit.
type Pointer struct {
	Manifest  string `json:"manifest"`
	Sequence  int64  `json:"sequence"`
	End       int64  `json:"end"` // the tiered end, exclusive
	LastEpoch int32  `json:"last_epoch"`
	Bytes     int64  `json:"bytes"`
	Newest    int64  `json:"newest"`
}

// MovePointer replaces prev with next for the leader of that epoch.
func (im *Image) MovePointer(id TopicID, index, epoch int32, prev, next Pointer) (Change, error) {
	p, c, err := im.fence(id, index, epoch)
	if err != nil {
		return Change{}, err
	}
	if p.Pointer != prev {
		return Change{}, fmt.Errorf("%w: the pointer names manifest %q, not %q", ErrFenced, p.Pointer.Manifest, prev.Manifest)
	}
	key := partitionKey(id, pointerKind, index)
	c.require(key, p.pointerRevision)
	c.put(key, next)
	return c, nil
}

// RaiseLogStart moves the log start up for the leader of that epoch. The
// change is empty if the log already starts at offset or later.
func (im *Image) RaiseLogStart(id TopicID, index, epoch int32, offset int64) (Change, error) {
	p, c, err := im.fence(id, index, epoch)
	if err != nil || offset <= p.LogStart {
		return Change{}, err
	}
	key := partitionKey(id, startKind, index)
	c.require(key, p.startRevision)
	c.put(key, startValue{Offset: offset})
	return c, nil
}

// fence begins a change that holds only while epoch is the partition's and
// its leader's process is the broker's latest.
func (im *Image) fence(id TopicID, index, epoch int32) (*Partition, Change, error) {
	var c Change
	t := im.TopicByID(id)
	p := t.Partition(index)
	if p == nil {
		return nil, c, fmt.Errorf("%w: topic %s has no partition %d", ErrFenced, id, index)
	}
	if p.Epoch != epoch || p.Leader == NoLeader {
		return nil, c, fmt.Errorf("%w: leader epoch %d of %s-%d is over", ErrFenced, epoch, t.Name, index)
	}
	c.Conditions = im.stateConditions(t, index, p.Leader)
	return p, c, nil
}

// stateConditions hold while a partition's state and leader's registration are
// as im shows them.
func (im *Image) stateConditions(t *Topic, index int32, leader Member) []Condition {
	revision := t.Partitions[index].stateRevision
	conditions := []Condition{{partitionKey(t.ID, stateKind, index), revision}}
	if revision == 0 {
		// The state of a deleted topic is absent too.
		conditions = append(conditions, Condition{partitionKey(t.ID, placedKind, 0), t.placedRevision})
	}
	if b := im.Broker(leader.ID); b != nil {
		conditions = append(conditions, Condition{brokerKey(b.ID), b.revision})
	}
	return conditions
}
