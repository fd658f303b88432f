package tier

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/tier/internal/segment"
)

// Roll closes the active segment, if it begins at base and holds anything.
func (l *Log) Roll(base int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.roll(base)
}

func (l *Log) roll(base int64) error {
	if l.hot == nil {
		return nil
	}
	rolled, err := l.hot.Roll(base)
	if rolled {
		l.diskTask.kick()
	}
	return err
}

// Evict drops the local segments that end at or below offset, as far as a
// committed manifest that this log has read covers them, and reports whether
// there were any. Their files go in the background.
func (l *Log) Evict(offset int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.hot == nil || l.cfg.Tiering == Discard {
		return false
	}
	n := l.hot.Drop(min(offset, l.evictable()))
	if n > 0 {
		l.engine.evictedSegments.Add(int64(n))
		l.diskTask.kick()
	}
	return n > 0
}

// Reclaim returns once the files of evicted and deleted segments are gone.
func (l *Log) Reclaim() error {
	hot := l.view().hot
	if hot == nil {
		return nil
	}
	err := hot.Purge()
	if errors.Is(err, segment.ErrGone) {
		return nil // The log is being reopened, and evicts again then.
	}
	l.engine.failOn(err)
	return err
}

// DeleteBefore raises the log start to offset, which may not lie above the high
// watermark, and returns the log start. It needs the Catalog but not the store.
func (l *Log) DeleteBefore(ctx context.Context, offset int64) (int64, error) {
	v := l.view()
	limit, err := l.deletable(v)
	switch {
	case !v.Leader:
		return 0, kerr.NotLeaderForPartition
	case err != nil:
		return 0, err
	case offset > limit:
		return 0, fmt.Errorf("offset %d lies above the high watermark, %d: %w", offset, limit, kerr.OffsetOutOfRange)
	case offset <= v.Start:
		return v.Start, nil
	}
	err = l.engine.catalog.CommitStart(ctx, l.id, v.Epoch, offset)
	if errors.Is(err, ErrFenced) {
		err = kerr.NotLeaderForPartition
	}
	if err != nil {
		return 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.raiseStart(offset)
	return l.state.Start, nil
}

// raiseStart takes in a committed log start.
func (l *Log) raiseStart(start int64) {
	if start > l.state.Start {
		l.state.Start = start
		l.review()
		l.dropDeleted()
		l.changed()
	}
}

// dropDeleted drops the local segments below the log start, uploaded or not.
func (l *Log) dropDeleted() {
	if l.hot == nil {
		return
	}
	start := l.state.Start
	if start >= l.end {
		// If this fails the segment stays, and goes after its next roll.
		if err := l.roll(l.hot.Bounds().Active); err != nil {
			l.logger.Warn("cannot roll a segment that has been deleted", "error", err)
		}
	}
	l.hot.ForgetEpochs(start)
	if l.hot.Drop(start) > 0 {
		l.diskTask.kick()
	}
}
