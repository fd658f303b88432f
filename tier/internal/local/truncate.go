package local

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

// Cut is a place between two batches.
type Cut struct {
	base     int64 // of the segment
	position int64
}

// Locate returns the place before the batch that holds offset, which must lie
// within the log. Damage on the way there moves it to before the damage. It
// ends compaction, which would move the place.
func (l *Log) Locate(offset int64) (Cut, error) {
	l.stopCompacting()
	if err := l.withDisk(l.finishSwap); err != nil {
		return Cut{}, err
	}
	s, _ := l.Segment(offset)
	position, err := s.Position(offset)
	if damage, ok := errors.AsType[*segment.CorruptError](err); ok {
		position, err = damage.Position, nil
	}
	return Cut{s.Base, position}, err
}

// Truncate durably drops what a directory that is not open holds after a cut.
// Open then finds the producers and epochs as of there, from the snapshot before
// it and the batches between. After an error or a crash the log ends at the cut
// or later, and the call can be repeated.
func Truncate(pool *segment.Pool, dir string, cut Cut) error {
	fsys := pool.FS
	if err := soil(fsys, dir, cut.base); err != nil {
		return fmt.Errorf("truncate: %w", err)
	}
	mark, err := retreat(fsys, dir, cut)
	if err != nil {
		return fmt.Errorf("truncate: %w", err)
	}
	if err = removeAfter(fsys, dir, cut.base, mark); err == nil {
		err = shorten(fsys, filepath.Join(dir, segment.FileName(cut.base, segment.LogSuffix)), cut.position)
	}
	if err != nil {
		return fmt.Errorf("truncate: %w", err)
	}
	return nil
}

// retreat makes sure that the checkpoint vouches for nothing after the cut, and
// returns its mark.
func retreat(fsys vfs.FS, dir string, cut Cut) (segment.Mark, error) {
	saved, err := readCheckpoint(fsys, dir)
	if mark := saved.Synced; err != nil || mark.Base < cut.base || mark.Base == cut.base && mark.Bytes <= cut.position {
		// An earlier attempt may have stopped between renaming it and syncing that.
		return mark, errors.Join(err, fsys.SyncDir(dir))
	}
	mark := segment.Mark{Base: cut.base, End: cut.base}
	return mark, writeCheckpoint(fsys, dir, checkpoint{
		Synced: mark, Epochs: saved.Epochs.Before(cut.base), Committed: min(saved.Committed, cut.base),
		Aborts: saved.Aborts.outside(cut.base, math.MaxInt64), Closing: closedBefore(saved.Closing, cut.base),
	})
}

// removeAfter removes the files of the segments after the one at base, newest
// first, and what mark does not vouch for of that one's indexes and snapshots.
func removeAfter(fsys vfs.FS, dir string, base int64, mark segment.Mark) error {
	found, err := list(fsys, dir)
	if err != nil {
		return err
	}
	var indexed map[string]int64
	if mark.Base == base {
		indexed = map[string]int64{segment.IndexSuffix: mark.IndexBytes, segment.TimeIndexSuffix: mark.TimeIndexBytes}
	}
	for _, name := range slices.Backward(found.names()) {
		path := filepath.Join(dir, name)
		switch offset, suffix, ours := segment.ParseFileName(name); {
		case !ours || offset < base, suffix == snapshotSuffix && offset == mark.End:
		case offset > base:
			err = fsys.RemoveAll(path)
		case (suffix == segment.IndexSuffix || suffix == segment.TimeIndexSuffix) && found.size(base, suffix) > indexed[suffix]:
			err = shorten(fsys, path, indexed[suffix])
		}
		if err != nil {
			return err
		}
	}
	return fsys.SyncDir(dir)
}

func shorten(fsys vfs.FS, path string, size int64) error {
	f, err := fsys.OpenFile(path, os.O_RDWR)
	if err != nil {
		return err
	}
	if err = f.Truncate(size); err == nil {
		err = vfs.Sync(f)
	}
	return errors.Join(err, f.Close())
}
