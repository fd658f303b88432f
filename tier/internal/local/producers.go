package local

import (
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
	if state, ok := l.readSnapshot(end); ok {
		return state.Snapshot(), nil
	}
	l.disk.Lock()
	defer l.disk.Unlock()
	l.mu.Lock()
	segments := copies(l.segments[:l.find(end)])
	l.mu.Unlock()
	if len(segments) == 0 {
		return nil, segment.ErrGone
	}
	state, err := l.replay(segments)
	return state.Snapshot(), err
}

// replay returns the producer state at the end of segments, the first of which
// is the log's first. It starts from the last snapshot that can be read, and
// stores those that are missing after it.
func (l *Log) replay(segments []segment.Segment) (producer.State, error) {
	var state producer.State
	from, found := len(segments), false
	for ; from > 0 && !found; from-- {
		state, found = l.readSnapshot(segments[from-1].End)
	}
	if found {
		from++
	} else {
		state, _ = l.readSnapshot(segments[0].Base)
	}

	now := time.Now()
	for _, s := range segments[from:] {
		if s.Bytes == 0 {
			continue
		}
		if err := s.Scan(s.Base, func(batch record.Batch) { state.Apply(batch, now) }); err != nil {
			return state, err
		}
		if err := vfs.Replace(l.pool.FS, snapshotPath(l.dir, s.End), state.Snapshot()); err != nil {
			return state, err
		}
	}
	return state, nil
}

// readSnapshot treats a damaged snapshot as a missing one: the log has the facts.
func (l *Log) readSnapshot(offset int64) (producer.State, bool) {
	data, err := l.pool.FS.ReadFile(snapshotPath(l.dir, offset))
	if err != nil {
		return producer.State{}, false
	}
	state, err := producer.Restore(data)
	return state, err == nil
}
