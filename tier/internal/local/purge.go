package local

import (
	"errors"
	"fmt"

	"github.com/firn/firn/tier/vfs"
)

// Purge removes the files of dropped segments. It needs no free space.
func (l *Log) Purge() error { return l.withDisk(l.purge) }

func (l *Log) purge() error {
	start := l.Bounds().Start
	if err := l.removeBelow(l.marked.Base); err != nil || start <= l.marked.Base {
		return err
	}
	// Past the checkpoint, only the batches tell of their producers and epochs,
	// so it moves first. If it cannot, a full disk needs the space more.
	if err := l.checkpoint(false); errors.Is(err, vfs.ErrSync) {
		return err
	}
	return l.removeBelow(start)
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
		l.mu.Unlock()

		// The next segment's name is all that will say where the log begins.
		err := l.listUpTo(s.End)
		if err == nil {
			err = errors.Join(s.Remove(), l.pool.FS.RemoveAll(snapshotPath(l.dir, s.Base)), l.pool.FS.SyncDir(l.dir))
		}
		if err != nil {
			return fmt.Errorf("remove a segment: %w", err)
		}

		l.mu.Lock()
		l.dropped = l.dropped[1:]
		delete(l.snapshots, s.Base)
		l.mu.Unlock()
	}
}
