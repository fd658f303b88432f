package local

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/producer"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

const snapshotSuffix = ".snapshot"

func snapshotPath(dir string, offset int64) string {
	return filepath.Join(dir, segment.FileName(offset, snapshotSuffix))
}

// Producers returns the producer snapshot at the end of a synced segment.
func (l *Log) Producers(end int64) ([]byte, error) {
	state, found, err := l.readSnapshot(end)
	if err == nil && !found {
		err = l.withDisk(func() (err error) {
			l.mu.Lock()
			segments := copies(l.segments[:l.find(end)])
			l.mu.Unlock()
			switch {
			case len(segments) == 0:
				return segment.ErrGone
			case segments[len(segments)-1].End != end:
				return fmt.Errorf("no closed segment of %s ends at offset %d", l.dir, end)
			}
			state, err = l.replay(segments)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	return state.Snapshot(), nil
}

// replay returns the producer state at the end of segments, the first of which
// is the log's first. It starts from the last snapshot that can be read, and
// stores those that are missing after it if the disk takes them.
func (l *Log) replay(segments []segment.Segment) (producer.State, error) {
	from := len(segments)
	state, found, err := l.readSnapshot(segments[from-1].End)
	for err == nil && !found && from > 0 {
		from--
		state, found, err = l.readSnapshot(segments[from].Base)
	}
	if err != nil {
		return state, err
	}

	now := time.Now()
	for _, s := range segments[from:] {
		if s.Bytes == 0 {
			continue
		}
		if err := s.Scan(s.Base, func(batch record.Batch) { state.Apply(batch, now) }); err != nil {
			return state, err
		}
		if err := vfs.Replace(l.pool.FS, snapshotPath(l.dir, s.End), state.Snapshot()); errors.Is(err, vfs.ErrSync) {
			return state, err
		}
	}
	return state, nil
}

// readSnapshot treats a damaged snapshot as a missing one: the log has the
// facts. One that cannot be read just now may know of evicted segments too.
func (l *Log) readSnapshot(offset int64) (state producer.State, found bool, err error) {
	data, err := l.pool.FS.ReadFile(snapshotPath(l.dir, offset))
	if errors.Is(err, fs.ErrNotExist) {
		return producer.State{}, false, nil
	}
	if err != nil {
		return producer.State{}, false, err
	}
	state, damage := producer.Restore(data)
	return state, damage == nil, nil
}
