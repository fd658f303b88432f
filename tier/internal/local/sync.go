package local

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sort"

	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

// withDisk runs work under the disk lock. After a failed fsync it runs nothing
// more: the next one could succeed without having stored the pages.
func (l *Log) withDisk(work func() error) error {
	l.disk.Lock()
	defer l.disk.Unlock()
	if l.halted != nil {
		return l.halted
	}
	err := work()
	if errors.Is(err, vfs.ErrSync) {
		l.halted = err
	}
	return err
}

// onDisk returns the segments, dropped or not, from the one that holds offset
// on. The active one is always among them.
func (l *Log) onDisk(offset int64) []*segment.Segment {
	from := sort.Search(len(l.dropped), func(i int) bool { return l.dropped[i].End > offset })
	return slices.Concat(l.dropped[from:], l.segments[l.find(offset):])
}

// Flush makes durable every batch that was appended before the call. Callers
// that wait together share one fsync.
func (l *Log) Flush() error {
	end := l.Bounds().End
	return l.withDisk(func() error { return l.flush(end) })
}

func (l *Log) flush(end int64) error {
	l.mu.Lock()
	done, unflushed := l.flushed >= end, copies(l.onDisk(l.flushed))
	l.mu.Unlock()
	if done {
		return nil
	}

	for i := range unflushed {
		if err := unflushed[i].Flush(); err != nil {
			return err
		}
	}
	last := unflushed[len(unflushed)-1]
	if err := l.listUpTo(last.Base); err != nil {
		return err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.flushed = last.End
	return nil
}

// listUpTo makes durable the names of the segments up to the one at base.
func (l *Log) listUpTo(base int64) error {
	if base <= l.listed {
		return nil
	}
	if err := l.anchor(); err != nil {
		return err
	}
	if err := l.pool.FS.SyncDir(l.dir); err != nil {
		return err
	}
	l.listed = base
	return nil
}

// anchor makes the directory's own name durable, before the first thing that
// relies on it. The process that created or renamed it may have died too soon.
func (l *Log) anchor() error {
	if l.listed >= 0 {
		return nil
	}
	return l.pool.FS.SyncDir(filepath.Dir(l.dir))
}

// Checkpoint purges some, makes the closed segments durable, and moves the point
// where recovery begins to the start of the active one.
func (l *Log) Checkpoint() error {
	return l.withDisk(func() error {
		// A file that cannot be removed must not keep segments from being uploaded.
		err := l.purge()
		if errors.Is(err, vfs.ErrSync) {
			return err
		}
		return errors.Join(err, l.checkpoint(false))
	})
}

// checkpoint covers the active segment too if it is final.
func (l *Log) checkpoint(final bool) error {
	l.mu.Lock()
	active, pending := l.active(), l.onDisk(l.synced)
	mark := segment.Mark{Base: active.Base, End: active.Base}
	if final && active.Bytes > 0 {
		active.Seal()
		mark = active.Mark()
		l.snapshots[mark.End] = l.producers.Snapshot()
	} else {
		pending = pending[:len(pending)-1]
	}
	unsynced, snapshots := copies(pending), maps.Clone(l.snapshots)
	next := checkpoint{
		Synced: mark, Epochs: l.epochs.Before(mark.End), Committed: min(l.committed, mark.End), Closing: closedBefore(l.closing, mark.End),
	}
	l.mu.Unlock()

	// After a clean start the checkpoint lies inside the active segment, and stays.
	superseded := l.marked
	if mark.End < superseded.End || mark == superseded && (!final || next.Committed == l.recorded) {
		return nil
	}
	if err := l.store(unsynced, snapshots, next); err != nil {
		return err
	}
	l.marked, l.recorded, l.listed = mark, next.Committed, max(l.listed, mark.Base)

	l.mu.Lock()
	for _, s := range pending {
		s.Synced()
	}
	maps.DeleteFunc(l.snapshots, func(offset int64, _ []byte) bool { return offset <= mark.End })
	l.synced, l.flushed = mark.Base, max(l.flushed, mark.End)
	atBoundary := l.onDisk(superseded.End)[0].Base == superseded.End
	l.mu.Unlock()

	if superseded.End != mark.End && !atBoundary {
		return l.pool.FS.RemoveAll(snapshotPath(l.dir, superseded.End))
	}
	return nil
}

// store writes a checkpoint after all that it vouches for.
func (l *Log) store(segments []segment.Segment, snapshots map[int64][]byte, next checkpoint) error {
	for i := range segments {
		if err := segments[i].Sync(); err != nil {
			return err
		}
	}
	for _, offset := range slices.Sorted(maps.Keys(snapshots)) {
		if err := vfs.Replace(l.pool.FS, snapshotPath(l.dir, offset), snapshots[offset]); err != nil {
			return err
		}
	}
	var err error
	if next.Aborts, err = l.indexAborts(segments); err == nil {
		err = l.anchor()
	}
	if err == nil {
		err = writeCheckpoint(l.pool.FS, l.dir, next)
	}
	if err == nil {
		l.sums = next.Aborts
	}
	return err
}

// Close makes everything durable, so that the next Open scans nothing, and
// closes the files. If the disk has no room for that, it still flushes.
func (l *Log) Close() error {
	l.stopCompacting()
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	defer l.Abandon()
	return l.withDisk(func() error {
		var err error
		for err == nil && l.Purging() {
			err = l.purge()
		}
		if err == nil {
			err = l.checkpoint(true)
		}
		if err == nil || errors.Is(err, vfs.ErrSync) {
			return err
		}
		return errors.Join(err, l.flush(l.Bounds().End))
	})
}

// Abandon closes the files. From then on whatever would write returns
// [segment.ErrGone], since the directory may by then be another log's.
func (l *Log) Abandon() { l.letGo((*segment.Segment).Close) }

// Revoke is Abandon, except that the spans that are out fail. That goes for every
// segment: a later truncation could not reach the spans of this Log.
func (l *Log) Revoke() { l.letGo((*segment.Segment).Revoke) }

func (l *Log) letGo(closeFiles func(*segment.Segment)) {
	l.stopCompacting()
	l.disk.Lock()
	defer l.disk.Unlock()
	l.halted = segment.ErrGone
	l.mu.Lock()
	l.closed = true
	segments := slices.Concat(l.dropped, l.segments)
	l.mu.Unlock()
	for _, s := range segments {
		closeFiles(s)
	}
	if l.swapping != nil {
		l.swapping.Release()
	}
}
