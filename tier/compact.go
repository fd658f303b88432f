package tier

import (
	"context"
	"errors"
	"time"

	"github.com/firn/firn/tier/internal/local"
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
	// KeyBytes bounds the memory for keys. With too little, it takes several passes.
	KeyBytes int64
	// Pace is told of the bytes read and written, and may wait.
	Pace func(ctx context.Context, bytes int) error
}

// Compact leaves only the latest record of each key below c.End, and drops the
// tombstones that have expired and that every replica has compacted past. One call
// runs at a time. A failure shows in Status, and what was done before it stays done.
func (l *Log) Compact(ctx context.Context, c Cleaning) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l.mu.Lock()
	v := l.viewLocked()
	if limit := v.compactable(); limit == 0 || c.End > limit || l.stopCompacting != nil {
		l.mu.Unlock()
		return errNotCompactable
	}
	l.stopCompacting = cancel
	l.mu.Unlock()

	freed, err := v.hot.Compact(ctx, local.Job{
		End: c.End, Agreed: v.compaction().Agreed, TombstoneAge: c.TombstoneAge, MergeSpan: c.MergeSpan,
		KeyBytes: c.KeyBytes, Pace: c.Pace, Reserve: l.reserveHalf,
	})
	l.engine.compactedBytes.Add(max(freed, 0))
	switch {
	case err == nil:
		l.engine.compactions.Add(1)
		l.note(compacting, nil)
	case l.engine.failOn(err), errors.Is(err, context.Canceled), errors.Is(err, segment.ErrGone):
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

// compactable returns the offset below which segments may be compacted. That is zero
// while the bucket has records, or may be about to: it would keep their old values
// after the tombstones had gone.
func (v *view) compactable() int64 {
	if v.hot == nil || !v.cfg.Compact || v.tiered() || v.uploading {
		return 0
	}
	return min(v.synced, v.stable)
}

func (v *view) tiered() bool { return v.cfg.Tiering == Upload || v.Pointer.End > v.Start }

// keepApart stops whichever of an upload and a compaction the settings no longer allow.
func (l *Log) keepApart() {
	if !l.cfg.Compact || l.cfg.Tiering == Upload {
		if l.troubles[compacting] = (trouble{}); l.stopCompacting != nil {
			l.stopCompacting()
		}
	} else if l.stopUploading != nil {
		l.stopUploading()
	}
}
