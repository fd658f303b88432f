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

// Producers returns the producer snapshot at the end of a closed segment.
func (l *Log) Producers(end int64) ([]byte, error) {
	state, err := l.producersBetween(end)
	if err != nil {
		return nil, err
	}
	return state.Snapshot(), nil
}

// Snapshot is the producer state at an offset between two batches.
type Snapshot struct {
	Offset int64
	Data   []byte
}

// ProducersAt returns the producer state before the batch that holds offset. It reads
// the segment from known on if that lies in it, and otherwise from its beginning.
func (l *Log) ProducersAt(offset int64, known Snapshot) (producer.State, error) {
	s, onDisk := l.Segment(offset)
	if !onDisk {
		return producer.State{}, segment.ErrGone
	}
	state, err := producer.Restore(known.Data)
	if err != nil || known.Offset <= s.Base || known.Offset > offset {
		known.Offset = s.Base
		state, err = l.producersBetween(s.Base)
	}
	if errors.Is(err, segment.ErrGone) && s.Base == l.Bounds().Start {
		err = nil // Nothing is known of the time before the log, as in recovery.
	}
	if err != nil || known.Offset == offset {
		return state, err
	}
	before, err := s.Before(offset)
	if err != nil {
		return state, err
	}
	now := time.Now()
	err = before.Scan(known.Offset, func(batch record.Batch) { state.Apply(batch, now) })
	return state, err
}

// producersBetween returns the producer state where one segment ends and the next begins.
func (l *Log) producersBetween(offset int64) (producer.State, error) {
	l.mu.Lock()
	unstored := l.snapshots[offset]
	l.mu.Unlock()
	if unstored != nil {
		return producer.Restore(unstored)
	}
	state, found, err := l.readSnapshot(offset)
	if err != nil || found {
		return state, err
	}
	err = l.withDisk(func() (err error) {
		l.mu.Lock()
		segments := copies(l.segments[:l.find(offset)])
		l.mu.Unlock()
		switch {
		case len(segments) == 0:
			return segment.ErrGone
		case segments[len(segments)-1].End != offset:
			return fmt.Errorf("no closed segment of %s ends at offset %d", l.dir, offset)
		}
		state, err = l.replay(segments)
		return err
	})
	return state, err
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
