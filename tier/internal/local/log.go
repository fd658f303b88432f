// Package local is the hot tier: one partition's segments on disk.
package local

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/producer"
	"github.com/firn/firn/tier/internal/segment"
)

// Limits say when a segment rolls, and how densely it is indexed.
type Limits struct {
	SegmentBytes  int64
	SegmentAge    time.Duration
	SegmentJitter time.Duration
	IndexBytes    int64
	IndexInterval int64
}

// Log is a partition directory. It is safe for concurrent use, and starts no
// goroutine: its owner calls Checkpoint after a roll, off the append path.
type Log struct {
	pool *segment.Pool
	dir  string

	// compacting is held through Compact, and taken before disk. Compactable ends
	// once the directory is about to be closed or cut.
	compacting    sync.Mutex
	compactable   context.Context
	endCompaction context.CancelFunc

	// disk is held through work that waits for fsync. It is taken before mu,
	// and appends and reads never take it.
	disk sync.Mutex
	// listed is the base of the last segment known to be durably in the
	// directory. Marked, recorded and sums are what the checkpoint holds.
	listed   int64
	marked   segment.Mark
	recorded int64
	sums     abortSums
	// halted is why the disk may no longer be touched: a failed fsync, or
	// segment.ErrGone once the log is closed.
	halted error
	// swapping is a segment of the log whose files do not have their names yet.
	swapping *segment.Draft

	mu     sync.Mutex
	limits Limits
	closed bool
	luck   time.Duration // drawn for each active segment; decides its share of SegmentJitter
	// segments are contiguous and never none; the last is the active one.
	segments  []*segment.Segment
	producers producer.State
	epochs    epoch.History
	// aborts are those whose markers are on disk. Closing rises in both its offsets.
	aborts  segment.Aborts
	closing []closure
	// compaction changes under disk too.
	compaction Compaction
	// Invariant: synced <= flushed <= End. Either may lie among the dropped segments.
	synced  int64 // exclusive; whole segments below it are durable, with indexes and snapshots
	flushed int64 // exclusive; batches below it are durable
	// committed is the high watermark for the next checkpoint.
	committed int64
	// snapshots holds the producer state at the end of each rolled segment,
	// until it has been stored.
	snapshots map[int64][]byte
	// dropped holds segments that have left the log but not yet the disk. To
	// recovery they are still its beginning, so they are synced like the rest.
	dropped []*segment.Segment
	// salvaged has, by base, the directory to which the batches of a dropped segment move.
	salvaged map[int64]string

	arrivals arrivals
	pin      pin
}

// Bounds are the offsets that divide a Log.
type Bounds struct {
	Start   int64
	Synced  int64 // exclusive; the segments below it are closed and durable
	Active  int64 // the active segment's base
	Flushed int64 // exclusive
	End     int64 // exclusive
}

// Appended says where a batch lies.
type Appended struct {
	Base, End int64
	// Timestamp is the batch's largest, or when a repeated batch was first taken.
	Timestamp int64
	// Repeated is set if the log held the batch already.
	Repeated bool
	// Rolled is set if a segment was closed, even when the append then failed.
	Rolled bool
}

// Dir returns the partition directory.
func (l *Log) Dir() string { return l.dir }

// SetLimits takes effect from the next append.
func (l *Log) SetLimits(limits Limits) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limits = limits
}

// Append gives batch the next offsets and a leader epoch, in place, and writes
// it. Reserve is asked for the space first, unless the batch is a repeat.
func (l *Log) Append(batch record.Batch, leaderEpoch int32, now time.Time, reserve func(bytes int64) error) (Appended, error) {
	l.mu.Lock()
	defer l.mu.Unlock()

	if l.closed {
		return Appended{}, segment.ErrGone
	}
	first, err := l.producers.Check(batch)
	if err != nil {
		return Appended{}, err
	}
	if first != nil {
		return Appended{Base: first.Base, End: first.End, Timestamp: first.Appended, Repeated: true}, nil
	}

	var a Appended
	if err = reserve(int64(len(batch))); err == nil {
		a, err = l.write(batch, leaderEpoch, now)
	}
	if err != nil {
		l.producers.Expect(batch.ProducerID(), batch.ProducerEpoch(), batch.BaseSequence(), now)
	}
	return a, err
}

// write appends a batch that has passed its checks.
func (l *Log) write(batch record.Batch, leaderEpoch int32, now time.Time) (Appended, error) {
	batch.Assign(l.active().End, leaderEpoch)
	rolled := l.mustRoll(l.active(), batch, now)
	if rolled {
		if err := l.roll(); err != nil {
			return Appended{}, err
		}
	}
	if err := l.active().Append(batch, l.limits.IndexInterval, now); err != nil {
		return Appended{Rolled: rolled}, err
	}
	l.apply(batch, now)
	l.arrivals.note(batch.BaseOffset(), now)
	return Appended{Base: batch.BaseOffset(), End: batch.NextOffset(), Timestamp: batch.MaxTimestamp(), Rolled: rolled}, nil
}

// apply takes in a batch that the active segment holds, live and at recovery.
func (l *Log) apply(batch record.Batch, now time.Time) {
	start := batch.BaseOffset()
	if start < l.compaction.Gaps {
		// The later batches of a producer that has expired may be gone, so it must
		// expire here too.
		if written := time.UnixMilli(batch.MaxTimestamp()); batch.MaxTimestamp() >= 0 && written.Before(now) {
			now = written
		}
		// The epoch may have begun in a gap at the log's start. To date it too early
		// only has a follower truncate what it could have kept.
		if len(l.epochs) == 0 {
			start = l.active().Base
		}
	}
	if c, ended := track(&l.producers, &l.aborts, batch, now); ended {
		l.hold(c)
	}
	l.epochs = l.epochs.Extend(batch.LeaderEpoch(), start)
}

func (l *Log) active() *segment.Segment { return l.segments[len(l.segments)-1] }

// mustRoll measures a segment's age by the clock and, as Kafka does, by the
// span of its timestamps, which keeps retention by time exact for a backfill.
func (l *Log) mustRoll(s *segment.Segment, batch record.Batch, now time.Time) bool {
	age := l.maxAge(l.limits)
	return !s.Fits(batch, l.limits.SegmentBytes, l.limits.IndexBytes) ||
		s.Bytes > 0 && (now.Sub(s.Begun) > age || s.First >= 0 && max(0, batch.MaxTimestamp())-s.First > age.Milliseconds())
}

func (l *Log) maxAge(limits Limits) time.Duration {
	return limits.SegmentAge - l.luck%max(1, min(limits.SegmentJitter, limits.SegmentAge))
}

// MaxAge returns the age at which the active segment should roll under limits.
func (l *Log) MaxAge(limits Limits) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.maxAge(limits)
}

// Roll closes the active segment if it begins at base and holds anything.
func (l *Log) Roll(base int64) (rolled bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return false, segment.ErrGone
	}
	if s := l.active(); s.Base != base || s.Bytes == 0 {
		return false, nil
	}
	err = l.roll()
	return err == nil, err
}

func (l *Log) roll() error {
	next := l.newSegment(l.active().End)
	if err := next.Create(); err != nil {
		return fmt.Errorf("roll: %w", err)
	}
	l.succeed(next)
	return nil
}

// succeed makes next the active segment.
func (l *Log) succeed(next *segment.Segment) {
	l.active().Seal()
	l.snapshots[next.Base] = l.producers.Snapshot()
	l.segments = append(l.segments, next)
	l.luck = time.Duration(rand.Int64())
}

// Bounds returns the log's offsets.
func (l *Log) Bounds() Bounds {
	l.mu.Lock()
	defer l.mu.Unlock()
	start, active := l.segments[0].Base, l.active()
	return Bounds{Start: start, Synced: max(start, l.synced), Active: active.Base, Flushed: max(start, l.flushed), End: active.End}
}

// Committed returns the high watermark that was last set, or else the checkpoint's.
func (l *Log) Committed() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.committed
}

// SetCommitted gives the high watermark to Close, and to the checkpoints that are
// written anyway.
func (l *Log) SetCommitted(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.committed = offset
}

// Epochs returns the leader epoch history, which reaches back to the log start
// and not just to the first local segment.
func (l *Log) Epochs() epoch.History {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs
}

// Excerpt is a copy of a segment, and the log's aborts at the same moment: compaction
// changes the two together.
type Excerpt struct {
	segment.Segment
	Aborts segment.Aborts
}

// Segment returns the segment that holds offset, which must lie below the log's end.
// It reports false if offset lies below the first segment.
func (l *Log) Segment(offset int64) (Excerpt, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset < l.segments[0].Base {
		return Excerpt{}, false
	}
	return Excerpt{*l.segments[l.find(offset)], l.aborts}, true
}

// Segments returns copies of up to limit segments, from the one that holds
// offset on. The active one holds every offset beyond the others.
func (l *Log) Segments(offset int64, limit int) []segment.Segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	rest := l.segments[l.find(offset):]
	return copies(rest[:min(len(rest), limit)])
}

// find returns the index of the first segment that ends above offset, or else
// of the active one.
func (l *Log) find(offset int64) int {
	return sort.Search(len(l.segments)-1, func(i int) bool { return l.segments[i].End > offset })
}

func copies(segments []*segment.Segment) []segment.Segment {
	copied := make([]segment.Segment, len(segments))
	for i, s := range segments {
		copied[i] = *s
	}
	return copied
}

// Drop takes the closed segments that end at or below offset out of the log,
// and returns their number. Purge then removes their files.
func (l *Log) Drop(offset int64) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := l.find(offset)
	l.dropped = append(l.dropped, l.segments[:n]...)
	l.segments = slices.Delete(l.segments, 0, n)
	return n
}

// ForgetEpochs trims the epoch history to the log start.
func (l *Log) ForgetEpochs(start int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.epochs = l.epochs.From(start)
}

// RecallEpochs supplies the epochs before those that the log knows, which it has
// lost if it lost its checkpoint.
func (l *Log) RecallEpochs(older epoch.History) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.epochs = l.epochs.After(older)
}

// ExpireProducers forgets the producers that have been silent since cutoff.
func (l *Log) ExpireProducers(cutoff time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.producers.Expire(cutoff)
}
