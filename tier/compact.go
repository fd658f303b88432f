package tier

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
)

var errNotCompactable = errors.New("the log cannot be compacted now")

// Cleaning says how to compact a log.
type Cleaning struct {
	// End is where a segment ends, at or below [Layout.Compactable].
	End int64
	// TombstoneAge is the least time that a tombstone stays after it is first compacted.
	TombstoneAge time.Duration
	// MergeSpan bounds the spread of timestamps in a segment that is made of several.
	MergeSpan time.Duration
	// Waste is the share of a segment in the bucket that may be earlier values of keys,
	// and the segment not be rewritten. No value of a deleted key is left that way.
	Waste float64
	// KeyBytes bounds the memory for keys. With too little, it takes several passes.
	KeyBytes int64
	// Pace is told of the bytes read and written, and may wait.
	Pace func(ctx context.Context, bytes int) error
}

// site is where a log is compacted. It is never in both places: either would keep the
// values whose tombstones the other drops.
type site int

const (
	nowhere site = iota
	onDisk
	inBucket
)

func (c LogConfig) site() site {
	switch {
	case !c.Compact:
		return nowhere
	case c.Tiering == Upload:
		return inBucket
	}
	return onDisk
}

// cleaner is what a Log keeps for its compactions.
type cleaner struct {
	// site is that of the latest. The Log's lock guards it.
	site site
	// lost is a segment in the bucket that one could not read. It belongs to the one under way.
	lost manifest.Entry
}

// Compact leaves only the latest record of each key below c.End, and drops the
// tombstones that have expired and that every replica has compacted past. A log that
// uploads is compacted in the bucket, by its leader. One call runs at a time. A failure
// shows in Status, and what was done before it stays done.
func (l *Log) Compact(ctx context.Context, c Cleaning) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l.mu.Lock()
	v := l.viewLocked()
	if limit := l.compactable(&v); limit == 0 || c.End > limit || l.stopCompacting != nil {
		l.mu.Unlock()
		return errNotCompactable
	}
	l.stopCompacting, l.cleaner.site = cancel, v.cfg.site()
	l.mu.Unlock()

	run := l.compactLocal
	if v.cfg.site() == inBucket {
		run = l.compactCold
	}
	freed, err := run(ctx, &v, c)
	l.engine.compactedBytes.Add(max(freed, 0))
	switch {
	case err == nil:
		l.engine.compactions.Add(1)
		l.note(compacting, nil)
	case l.engine.failOn(err), errors.Is(err, context.Canceled), errors.Is(err, segment.ErrGone), errors.Is(err, manifest.ErrChanged):
	default:
		l.engine.compactionErrors.Add(1)
		l.note(compacting, err)
		if base, own := l.ownDamage(err); own {
			l.noteFlaw(&v, base, err)
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopCompacting = nil
	l.changed()
	return err
}

func (l *Log) compactLocal(ctx context.Context, v *view, c Cleaning) (freed int64, err error) {
	return v.hot.Compact(ctx, local.Job{
		End: c.End, Agreed: v.compaction().Agreed, TombstoneAge: c.TombstoneAge, MergeSpan: c.MergeSpan,
		KeyBytes: c.KeyBytes, Pace: c.Pace, Reserve: l.reserveHalf,
	})
}

// compactable returns the offset below which segments may be compacted. On disk that is
// zero while the bucket has records, or may be about to. In the bucket it leaves out what
// was uploaded of the active segment, which would have to be evicted. It is zero during
// an outage, in which the logs on disk need the cleaner's threads no less.
func (l *Log) compactable(v *view) int64 {
	switch site := v.cfg.site(); {
	case v.hot == nil:
	case site == onDisk && !v.tiered() && !v.uploading:
		return min(v.synced, v.stable)
	case site == inBucket && v.Leader && v.manifest != nil && l.engine.readsCompaction() && l.engine.bucket.Err() == nil:
		return min(v.manifest.End, max(v.hot.Bounds().Active, v.manifest.Compaction.Clean), v.unharmed())
	}
	return 0
}

// unharmed returns the offset from which the disk is kept for a repair of the bucket.
// Compaction stops there: what it passes is evicted, though it be the only sound copy.
func (v *view) unharmed() int64 {
	if v.evictable < v.covered {
		return v.evictable
	}
	return math.MaxInt64
}

func (v *view) tiered() bool { return v.Pointer.End > v.Start }

// compacted returns the offset below which the replica cannot serve a record that a
// tombstone there deletes. Where the bucket has records, the replica must have read a
// manifest that is rid of them, and be rid of its own copies too.
func (v *view) compacted() int64 {
	if !v.tiered() {
		return v.hot.Compaction().Clean
	}
	return min(v.coldCompaction().Clean, v.hot.DiskStart())
}

// keepApart stops whichever of an upload and a compaction the settings no longer allow,
// and forgets the failure of a compaction that will not be tried again.
func (l *Log) keepApart() {
	site := l.cfg.site()
	if site != l.cleaner.site || site == inBucket && !l.state.Leader {
		if l.troubles[compacting] = (trouble{}); l.stopCompacting != nil {
			l.stopCompacting()
		}
	}
	if site == onDisk && l.stopUploading != nil {
		l.stopUploading()
	}
}
