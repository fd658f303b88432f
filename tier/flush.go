package tier

import (
	"errors"
	"math"
	"time"

	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/vfs"
)

// flushing is how far a log is from what its flush settings demand.
type flushing struct {
	done int64 // exclusive; batches below it are durable
	// owed is the end of the last batch that may not be acknowledged or read
	// until it is durable.
	owed   int64
	wanted bool        // the disk task is to flush
	timer  *time.Timer // for FlushAge; nil unless something waits for it
	start  int64       // the log start that the directory is known to have recorded
	own    int32       // the last leader epoch in which it has committed a record of that epoch
}

func (f *flushing) cancelTimer() {
	if f.timer != nil {
		f.timer.Stop()
		f.timer = nil
	}
}

// settled returns the end of what has met the flush settings.
func (l *Log) settled() int64 {
	if l.flush.owed > l.flush.done {
		return l.flush.done
	}
	return l.end
}

// scheduleFlush applies the flush settings to what has been appended. Producers
// that arrive during one fsync share the next.
func (l *Log) scheduleFlush() {
	f := &l.flush
	switch unflushed := l.end - max(f.done, f.owed); {
	case unflushed <= 0:
	case unflushed >= l.cfg.FlushRecords || l.cfg.FlushAge <= 0:
		f.owed, f.wanted = l.end, true
		l.diskTask.kick()
	case f.timer == nil && l.cfg.FlushAge < math.MaxInt64:
		f.timer = time.AfterFunc(l.cfg.FlushAge, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			f.cancelTimer()
			f.wanted = true
			l.diskTask.kick()
		})
	}
}

// tendDisk does all of a log's waiting for the disk: it flushes, syncs rolled
// segments, removes dropped ones and truncates.
func (l *Log) tendDisk() time.Time {
	_, retryAt := l.attempt(syncing, func() error {
		l.mu.Lock()
		hot, flush := l.hot, l.flush.wanted || l.flush.owed > l.flush.done
		l.flush.wanted = false
		committed, reopening := l.committed, errors.Is(l.offline, errReopening)
		l.mu.Unlock()
		if reopening {
			return l.reopen()
		}
		if hot == nil {
			return nil
		}
		hot.SetCommitted(committed)
		if flush {
			if err := hot.Flush(); err != nil {
				l.mu.Lock()
				l.flush.wanted = true
				l.mu.Unlock()
				return err
			}
			l.noteDurable(hot)
		}
		if err := l.recordStart(hot); err != nil {
			return err
		}
		err := hot.Checkpoint()
		if l.noteDurable(hot); err == nil && hot.Purging() {
			l.diskTask.kick()
		}
		return err
	})
	return retryAt
}

// recordStart comes before the segments below the log start go. It fails only if an fsync
// does: a full disk needs them to go more than it needs the record.
func (l *Log) recordStart(hot *local.Log) error {
	l.mu.Lock()
	start, recorded := l.state.Start, l.flush.start
	l.mu.Unlock()
	if start <= recorded {
		return nil
	}
	err := hot.RecordStart(start)
	if errors.Is(err, vfs.ErrSync) {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil && hot == l.hot {
		l.flush.start = start
	}
	return nil
}

func (l *Log) noteDurable(hot *local.Log) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if hot != l.hot {
		return
	}
	bounds := hot.Bounds()
	if bounds.Flushed > l.flush.done {
		l.flush.done = bounds.Flushed
		l.advance()
		l.wakeWatchers()
	}
	if bounds.Synced > l.synced {
		l.synced = bounds.Synced
		l.changed()
	}
}
