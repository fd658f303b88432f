package tier

import (
	"errors"
	"slices"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/producer"
	"github.com/firn/firn/tier/internal/remote"
)

// debt is whether a leader lacks markers that the bucket vouches for. Only finished
// transactions are uploaded, so one that is open below the tiered end has lost its
// marker with the tail of the log. Its coordinator is done with it, and the next marker
// of that producer would decide it otherwise than the bucket has.
type debt int

const (
	unreckoned debt = iota
	owing
	paid
)

var errOwing = errors.New("the partition is learning from the bucket how its open transactions ended")

// reckon finds out what a leader owes. Its own uploads never add to that.
func (l *Log) reckon() {
	if l.debt != unreckoned || !l.state.Leader {
		return
	}
	if oldest, open := l.hot.Oldest(); open && oldest.First < l.state.Pointer.End {
		l.debt = owing
		l.coldTask.kick()
	}
}

// repay appends the markers that a leader owes, given its committed manifest.
func (l *Log) repay(m *manifest.Manifest) error {
	l.mu.Lock()
	v, due := l.viewLocked(), l.debt == owing
	l.mu.Unlock()
	if !due || v.hot == nil || m.Name != v.Pointer.Manifest {
		return nil
	}
	frontier, err := l.engine.bucket.Frontier(l.ctx, l.objects, m)
	if remote.Lost(err) {
		l.logger.Warn("cannot learn how the transactions at the tiered end ended; abort those that stay open with kafka-transactions", "error", err)
	} else if err != nil {
		return err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.hot != v.hot || l.term != v.term {
		return nil
	}
	for _, marker := range owed(l.hot.Describe(), frontier, m.End) {
		if _, err := l.appended(l.hot.AppendMarker(marker, v.Epoch, time.Now())); err != nil {
			return err
		}
	}
	l.debt = paid
	l.wakeWatchers()
	return nil
}

// owed returns the markers for the transactions that are open both in a log and at the
// tiered end. One that the uploader never saw open has no recorded outcome.
func owed(own []producer.Description, frontier manifest.Frontier, tieredEnd int64) (markers []record.Marker) {
	recorded, _ := producer.Restore(frontier.Producers) // Without a snapshot, nothing is recorded.
	open := recorded.Describe()
	for _, p := range own {
		if p.First >= 0 && p.First < tieredEnd && slices.ContainsFunc(open, func(r producer.Description) bool { return r.ID == p.ID && r.First >= 0 }) {
			markers = append(markers, record.Marker{
				ProducerID: p.ID, ProducerEpoch: p.Epoch, CoordinatorEpoch: p.CoordinatorEpoch, Commit: !frontier.Aborts.Has(p.ID, tieredEnd),
			})
		}
	}
	return markers
}
