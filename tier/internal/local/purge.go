package local

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

// purgeBatch bounds the segments removed in one hold of the disk lock. Each costs
// an fsync, and producers may be waiting for one of their own.
const purgeBatch = 16

// Purge removes the files of dropped segments. It needs no free space.
func (l *Log) Purge() (err error) {
	for more := true; more && err == nil; more = l.Purging() {
		err = l.withDisk(l.purge)
	}
	return err
}

// Salvage is Drop(to), except that Purge moves the batches of the segments that end above
// from into dir, which must be on the same disk.
func (l *Log) Salvage(from, to int64, dir string) {
	l.mu.Lock()
	if l.salvaged == nil {
		l.salvaged = map[int64]string{}
	}
	for _, s := range l.segments[:l.find(to)] {
		if s.End > from {
			l.salvaged[s.Base] = dir
		}
	}
	l.mu.Unlock()
	l.Drop(to)
}

// moveOut makes a segment's batches durable in dir. It can be repeated.
func (l *Log) moveOut(s *segment.Segment, dir string) error {
	fsys := l.pool.FS
	if err := fsys.MkdirAll(dir); err != nil {
		return err
	}
	if err := fsys.SyncDir(filepath.Dir(dir)); err != nil {
		return err
	}
	s.Close() // A reader must find the segment gone, and not its file missing.
	if err := fsys.Rename(s.Path(), filepath.Join(dir, filepath.Base(s.Path()))); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return fsys.SyncDir(dir)
}

// Purging reports whether any dropped segment is still on disk.
func (l *Log) Purging() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.dropped) > 0
}

// purge removes the next batch of dropped segments.
func (l *Log) purge() error {
	if err := l.finishSwap(); err != nil {
		return err
	}
	l.mu.Lock()
	var end int64
	if n := len(l.dropped); n > 0 {
		end = l.dropped[min(n, purgeBatch)-1].End
	}
	l.mu.Unlock()
	if err := l.removeBelow(min(end, l.marked.Base)); err != nil || end <= l.marked.Base {
		return err
	}
	// Past the checkpoint, only the batches tell of their producers and epochs,
	// so it moves first. If it cannot, a full disk needs the space more.
	if err := l.checkpoint(false); errors.Is(err, vfs.ErrSync) {
		return err
	}
	return l.removeBelow(end)
}

// removeBelow removes the dropped segments that end at or below offset: one at
// a time and durably, or a power cut could leave a hole.
func (l *Log) removeBelow(offset int64) error {
	for {
		l.mu.Lock()
		if len(l.dropped) == 0 || l.dropped[0].End > offset {
			l.mu.Unlock()
			return nil
		}
		s := l.dropped[0]
		refuge := l.salvaged[s.Base]
		l.mu.Unlock()

		// The next segment's name is all that will say where the log begins.
		err := l.listUpTo(s.End)
		if err == nil && refuge != "" {
			err = l.moveOut(s, refuge)
		}
		if err == nil {
			fsys := l.pool.FS
			err = errors.Join(s.Remove(), fsys.RemoveAll(snapshotPath(l.dir, s.Base)), fsys.RemoveAll(abortIndexPath(l.dir, s.Base)), fsys.SyncDir(l.dir))
		}
		if err != nil {
			return fmt.Errorf("remove a segment: %w", err)
		}

		l.mu.Lock()
		l.dropped, l.aborts = l.dropped[1:], l.aborts.From(s.End)
		delete(l.snapshots, s.Base)
		delete(l.salvaged, s.Base)
		l.mu.Unlock()
	}
}
