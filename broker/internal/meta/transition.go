package meta

import (
	"errors"
	"fmt"
	"slices"
)

// Transition replaces a partition's state, provided that it is still as Topic
// shows it. Its lists may be shared with an image: replace them, never edit them.
type Transition struct {
	Topic     *Topic
	Partition int32

	Replicas  []int32
	Move      *Move
	Leader    Member
	ISR       []Member
	Electable []Member
	Former    []int32

	// NewEpoch ends the leader epoch even if the leader stays.
	NewEpoch bool
	// Registered names brokers that must still be the processes that the image
	// shows, and Live those that must also be as live, and as stopping. The
	// leader of a new epoch counts among Live without being named.
	Registered, Live []int32
}

// Transition begins one that leaves the partition as it is.
func (t *Topic) Transition(index int32) Transition {
	p := t.Partitions[index]
	return Transition{
		Topic: t, Partition: index, Replicas: p.Replicas, Move: p.Move, Leader: p.Leader, ISR: p.ISR, Electable: p.Electable, Former: p.Former,
	}
}

// ID names the partition.
func (tr *Transition) ID() PartitionID { return PartitionID{Topic: tr.Topic.ID, Index: tr.Partition} }

// Base returns the state that tr replaces.
func (tr *Transition) Base() *Partition { return tr.Topic.Partitions[tr.Partition] }

// Target is what [Partition.Target] will return afterwards.
func (tr *Transition) Target() []int32 { return intended(nil, tr.Replicas, tr.Move) }

// MinISR is what [Partition.MinISR] will return afterwards.
func (tr *Transition) MinISR(setting int) int { return minISR(setting, tr.Replicas, tr.Move) }

// Changes reports whether tr is worth writing.
func (tr *Transition) Changes() bool {
	p := tr.Base()
	return tr.endsEpoch() || !slices.Equal(tr.Replicas, p.Replicas) || !tr.Move.equal(p.Move) ||
		!slices.Equal(tr.ISR, p.ISR) || !slices.Equal(tr.Electable, p.Electable) || !slices.Equal(tr.Former, p.Former)
}

func (tr *Transition) endsEpoch() bool { return tr.NewEpoch || tr.Leader != tr.Base().Leader }

// Batch is a change that makes the next Count transitions of a list.
type Batch struct {
	Change
	Count int
}

// Batch packs transitions of distinct partitions, planned on im, into as few
// changes as etcd takes. Each change stands alone.
func (im *Image) Batch(transitions []Transition) ([]Batch, error) { return im.batch(transitions, nil) }

// ControllerBatch is Batch for changes that hold only while the image's
// controller still is one.
func (im *Image) ControllerBatch(transitions []Transition) ([]Batch, error) {
	return im.batch(transitions, []Condition{{controllerKey, im.controllerRevision}})
}

func (im *Image) batch(transitions []Transition, fence []Condition) ([]Batch, error) {
	var batches []Batch
	for _, tr := range transitions {
		c, err := im.transit(tr)
		if err == nil && (len(batches) == 0 || !batches[len(batches)-1].merge(c)) {
			batches = append(batches, Batch{Change: Change{Conditions: slices.Clone(fence)}})
			if !batches[len(batches)-1].merge(c) {
				err = errors.New("it has too many replicas for one transaction")
			}
		}
		if err != nil {
			return nil, fmt.Errorf("change the state of %s-%d: %w", tr.Topic.Name, tr.Partition, err)
		}
		batches[len(batches)-1].Count++
	}
	return batches, nil
}

// transit returns the change that makes tr alone.
func (im *Image) transit(tr Transition) (c Change, err error) {
	p, live := tr.Base(), tr.Live
	state := stateValue{Replicas: tr.Replicas, Move: tr.Move, Epoch: p.Epoch, ISR: tr.ISR, Electable: tr.Electable, Former: tr.Former}
	if tr.Leader != NoLeader {
		b := im.Broker(tr.Leader.ID)
		if b == nil || b.Member() != tr.Leader || !slices.Contains(tr.ISR, tr.Leader) || tr.endsEpoch() && !b.Live {
			return c, fmt.Errorf("%+v cannot lead the ISR %+v", tr.Leader, tr.ISR)
		}
		state.Leader = &leaderValue{Member: tr.Leader, Start: b.Start}
	}
	if tr.endsEpoch() {
		if state.Epoch, err = im.Cluster.nextEpoch(p.Epoch); err != nil {
			return c, err
		}
		if tr.Leader != NoLeader {
			live = append(slices.Clip(live), tr.Leader.ID)
		}
	}
	c.requireState(tr.Topic, tr.Partition)
	for _, id := range slices.Concat(tr.Registered, live) {
		c.require(brokerKey(id), im.Broker(id).revision)
	}
	for _, id := range live {
		c.require(liveKey(id), im.Broker(id).liveRevision)
	}
	c.put(partitionKey(tr.Topic.ID, stateKind, tr.Partition), state)
	if !slices.Equal(tr.Replicas, p.Replicas) || !slices.Equal(intended(tr.Former, tr.Replicas, tr.Move), p.Intended()) {
		c.touchCatalog()
	}
	return c, nil
}
