package isr

import (
	"slices"
	"time"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// Due reports whether Propose has a change to make.
func (t *Tracker) Due(log tier.Offsets, now time.Time) bool {
	if t.pending != nil {
		return false
	}
	for i := range t.followers {
		if f := &t.followers[i]; t.joins(f, log) || t.leaves(f, log, now) {
			return true
		}
	}
	state := t.view.State
	return len(state.Electable) > 0 && len(state.ISR) >= t.view.MinISR || t.needsEpoch()
}

// needsEpoch reports whether discarding was called off when the bucket may have been
// emptied, or may yet be. Followers no longer say what they have on disk, so only by
// fetching in a later epoch can one show that it does not count on the bucket.
func (t *Tracker) needsEpoch() bool {
	live := func(b *meta.Broker) bool { return b.Live && b.Member() == t.view.State.Leader }
	return t.vouched && !t.view.Discarding && len(t.followers) > 0 && slices.ContainsFunc(t.view.Brokers, live)
}

func (t *Tracker) joins(f *follower, log tier.Offsets) bool {
	// The last leader may have committed up to the epoch's start.
	return f.joining && f.End >= max(log.HighWatermark, log.EpochStart)
}

func (t *Tracker) leaves(f *follower, log tier.Offsets, now time.Time) bool {
	return f.End < log.End && t.lags(f, now) && t.InSync(f.ID)
}

// Propose returns the next change to the ISR, or nil. There is no other until
// Settle or a new view. The log must have been told of Replicas before its offsets
// were read, so that the high watermark cannot pass a follower that joins.
func (t *Tracker) Propose(id meta.PartitionID, log tier.Offsets, now time.Time) *meta.ISRChange {
	if !t.Due(log, now) {
		return nil
	}
	state := t.view.State
	c := &meta.ISRChange{Topic: id.Topic, Partition: id.Index, Base: state, Joining: map[int32]int64{}, NewEpoch: t.needsEpoch()}
	outside := slices.Clone(state.Electable)
	for _, m := range state.ISR {
		if f := t.find(m.ID); f != nil && t.leaves(f, log, now) {
			outside = append(outside, m)
		} else {
			c.ISR = append(c.ISR, m)
		}
	}
	for i := range t.followers {
		if f := &t.followers[i]; t.joins(f, log) {
			c.ISR = append(c.ISR, meta.Member{ID: f.ID, Incarnation: f.incarnation})
			c.Joining[f.ID] = f.Start
		}
	}
	if len(c.ISR) < t.view.MinISR {
		c.Electable = slices.DeleteFunc(outside, func(m meta.Member) bool { return names(c.ISR, m.ID) })
	}
	t.pending = c
	return c
}

// Settle says that the view shows c if it has committed, and that otherwise it
// never will.
func (t *Tracker) Settle(c *meta.ISRChange) {
	if t.pending == c {
		t.pending = nil
	}
}
