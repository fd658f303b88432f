package local

import (
	"slices"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/producer"
	"github.com/firn/firn/tier/internal/segment"
)

// closure is a transaction that has its marker, which may yet be truncated.
type closure struct {
	First  int64 `json:"first"`
	Marker int64 `json:"marker"`
}

// closedBefore returns a copy of those whose markers lie below offset.
func closedBefore(closing []closure, offset int64) []closure {
	return slices.DeleteFunc(slices.Clone(closing), func(c closure) bool { return c.Marker >= offset })
}

// track applies a batch to the producers, and adds to aborts if it ends in one.
func track(producers *producer.State, aborts *segment.Aborts, batch record.Batch, now time.Time) (closure, bool) {
	outcome, ended := producers.Apply(batch, now)
	if outcome.Aborted {
		a := segment.Abort{ProducerID: outcome.ProducerID, First: outcome.First, Marker: batch.BaseOffset(), Stable: batch.NextOffset()}
		if oldest, open := producers.Oldest(); open {
			a.Stable = oldest.First
		}
		*aborts = append(*aborts, a)
	}
	return closure{outcome.First, batch.BaseOffset()}, ended
}

// hold has c hold the last stable offset back until its marker is committed. Those
// that began later and ended sooner then make no difference.
func (l *Log) hold(c closure) {
	n := len(l.closing)
	for n > 0 && l.closing[n-1].First > c.First {
		n--
	}
	l.closing = append(l.closing[:n], c)
}

// Stable returns the last stable offset at a high watermark, which must not fall
// from one call to the next.
func (l *Log) Stable(committed int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	stable := committed
	if oldest, open := l.producers.Oldest(); open {
		stable = min(stable, oldest.First)
	}
	if l.closing = slices.DeleteFunc(l.closing, func(c closure) bool { return c.Marker < committed }); len(l.closing) > 0 {
		stable = min(stable, l.closing[0].First)
	}
	return stable
}

// Oldest returns the open transaction that began first.
func (l *Log) Oldest() (producer.Transaction, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.Oldest()
}

// Aborts returns the aborts whose markers the log holds, less some whose records
// compaction has removed.
func (l *Log) Aborts() segment.Aborts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.aborts
}

// Describe returns the log's producers.
func (l *Log) Describe() []producer.Description {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.Describe()
}

// Announce prepares for a transactional batch whose producer has yet to get sequence
// into the log, and reports whether its transaction is open. It fails if its epoch is over.
func (l *Log) Announce(id int64, epoch int16, sequence int32, now time.Time) (open bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.producers.Expect(id, epoch, sequence, now)
	return l.producers.Open(id, epoch)
}

// EndedSince reports whether AppendMarker may have ended a producer's transaction at
// or above offset, without ending its epoch.
func (l *Log) EndedSince(id, offset int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.EndedSince(id, offset)
}

// AppendMarker ends a producer's transaction, if it has one open. It asks for no
// space: an open transaction may be what keeps the disk from being freed.
func (l *Log) AppendMarker(m record.Marker, leaderEpoch int32, now time.Time) (Appended, error) {
	batch := m.Batch(now)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return Appended{}, segment.ErrGone
	}
	if err := l.producers.CheckMarker(m); err != nil {
		return Appended{}, err
	}
	a, err := l.write(batch, leaderEpoch, now)
	if err == nil && !m.Bumped {
		l.producers.NoteEnd(m, batch.NextOffset())
	}
	return a, err
}
