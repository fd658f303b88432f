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
	Move     *Move   // nil unless it is being reassigned
	// Leader is NoLeader from the moment that the elected broker registers
	// again, so no process ever finds itself leading in another's epoch.
	Leader Member
	Epoch  int32
	// Invariant: each member of ISR and of Electable is a replica, and holds all
	// that was committed for as long as its incarnation lasts. After that it
	// still says whom a partition without a leader waits for.
	ISR       []Member
	Electable []Member // left an ISR that was then too small to commit more
	Pointer   Pointer
	LogStart  int64
	// Former is the replicas that it had before a restore, whose brokers need not exist.
	// It is nil once the partition has as many again, or has been reassigned by hand.
	Former []int32

	leaderStart int64 // Broker.Start of the process that was elected

	// Each is 0 while its key does not exist.
	stateRevision, pointerRevision, startRevision int64
}

// Version changes exactly when replicas, leader, epoch, ISR, Electable or Former are written.
func (p *Partition) Version() int64 { return p.stateRevision }

// Unplaced reports whether a restore has left p for the controller to place. Its Replicas
// need not be the brokers that will get it, so none opens a log yet.
func (p *Partition) Unplaced() bool { return p.Former != nil && len(p.ISR)+len(p.Electable) == 0 }

// PartitionID names a partition.
type PartitionID struct {
	Topic TopicID
	Index int32
}

// LogEnd says how far a replica's log goes.
type LogEnd struct {
	Epoch  int32 // of its last record; -1 if there is none
	Offset int64 // exclusive; -1 if the log is damaged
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
	c.requireState(t, index)
	c.require(brokerKey(p.Leader.ID), im.Broker(p.Leader.ID).revision)
	return p, c, nil
}

// requireState makes c hold only while a partition's state is as t shows it.
func (c *Change) requireState(t *Topic, index int32) {
	revision := t.Partitions[index].stateRevision
	c.require(partitionKey(t.ID, stateKind, index), revision)
	if revision == 0 {
		// The state of a deleted topic is absent too.
		c.require(partitionKey(t.ID, placedKind, 0), t.placedRevision)
	}
}
