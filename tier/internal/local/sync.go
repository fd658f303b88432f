package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"path/filepath"

	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

const checkpointFile = "checkpoint.json"

// checkpoint is the point up to which everything is durable: batches, indexes
// and the producer snapshot. Recovery begins there.
type checkpoint struct {
	Synced segment.Mark  `json:"synced"`
	Epochs epoch.History `json:"epochs"`
	// Checksum covers the JSON of this value with Checksum left out.
	Checksum uint32 `json:"crc32c,omitempty"`
}

func (c checkpoint) encode() []byte {
	data, err := json.Marshal(c)
	if err != nil {
		panic(err) // Only for a type that JSON cannot hold.
	}
	return data
}

func (c checkpoint) sum() uint32 {
	c.Checksum = 0
	return crc32.Checksum(c.encode(), segment.Castagnoli)
}

func writeCheckpoint(fsys vfs.FS, dir string, c checkpoint) error {
	// The files that it vouches for must be in the directory before it is.
	if err := fsys.SyncDir(dir); err != nil {
		return err
	}
	c.Checksum = c.sum()
	if err := vfs.Replace(fsys, filepath.Join(dir, checkpointFile), c.encode()); err != nil {
		return err
	}
	return fsys.SyncDir(dir)
}

// readCheckpoint returns the zero checkpoint if the log has none yet.
func readCheckpoint(fsys vfs.FS, dir string) (c checkpoint, err error) {
	path := filepath.Join(dir, checkpointFile)
	data, err := fsys.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return checkpoint{}, nil
	}
	if err != nil {
		return checkpoint{}, err
	}
	if err = json.Unmarshal(data, &c); err == nil && c.Checksum != c.sum() {
		err = errors.New("wrong checksum")
	}
	if err != nil {
		return checkpoint{}, &segment.CorruptError{Name: path, Err: err}
	}
	return c, nil
}

// Flush makes durable every batch that was appended before the call.
func (l *Log) Flush() error {
	l.disk.Lock()
	defer l.disk.Unlock()

	l.mu.Lock()
	unflushed := copies(l.segments[l.find(l.flushed):])
	l.mu.Unlock()

	for i := range unflushed {
		if err := unflushed[i].Flush(); err != nil {
			return err
		}
	}
	last := unflushed[len(unflushed)-1]
	if last.Base != l.listed {
		// Recovery stops at a gap, so what was dropped must go in order first.
		if err := errors.Join(l.purge(), l.pool.FS.SyncDir(l.dir)); err != nil {
			return err
		}
		l.listed = last.Base
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.flushed = max(l.flushed, last.End)
	return nil
}

// Checkpoint makes the closed segments durable, and moves the point where
// recovery begins to the start of the active one.
func (l *Log) Checkpoint() error {
	l.disk.Lock()
	defer l.disk.Unlock()
	return l.checkpoint(false)
}

// checkpoint covers the active segment too if it is final.
func (l *Log) checkpoint(final bool) error {
	l.mu.Lock()
	active := l.active()
	pending := l.segments[l.find(l.synced):]
	mark := segment.Mark{Base: active.Base, End: active.Base}
	if final && active.Bytes > 0 {
		active.Seal()
		mark = active.Mark()
		l.snapshots[mark.End] = l.producers.Snapshot()
	} else {
		pending = pending[:len(pending)-1]
	}
	unsynced, snapshots, start := copies(pending), maps.Clone(l.snapshots), l.segments[0].Base
	next := checkpoint{Synced: mark, Epochs: l.epochs.Before(mark.End)}
	l.mu.Unlock()

	// A dropped segment that is still on disk would count as synced.
	if err := l.purge(); err != nil || mark.End < l.marked.End || mark == l.marked {
		return err
	}
	for i := range unsynced {
		if err := unsynced[i].Sync(); err != nil {
			return err
		}
	}
	for offset, snapshot := range snapshots {
		if offset >= start {
			if err := vfs.Replace(l.pool.FS, snapshotPath(l.dir, offset), snapshot); err != nil {
				return err
			}
		}
	}
	if err := writeCheckpoint(l.pool.FS, l.dir, next); err != nil {
		return err
	}
	superseded := l.marked
	l.marked, l.listed = mark, mark.Base

	l.mu.Lock()
	for _, s := range l.segments[l.find(l.synced):l.find(mark.Base)] {
		s.Synced()
	}
	maps.DeleteFunc(l.snapshots, func(offset int64, _ []byte) bool { return offset <= mark.End })
	l.synced, l.flushed = max(l.synced, mark.Base), max(l.flushed, mark.End)
	atBoundary := l.segments[l.find(superseded.End)].Base == superseded.End
	l.mu.Unlock()

	if superseded.End != mark.End && !atBoundary {
		return l.pool.FS.RemoveAll(snapshotPath(l.dir, superseded.End))
	}
	return nil
}

// Purge removes the files of dropped segments.
func (l *Log) Purge() error {
	l.disk.Lock()
	defer l.disk.Unlock()
	return l.purge()
}

func (l *Log) purge() error {
	for {
		l.mu.Lock()
		if len(l.dropped) == 0 {
			l.mu.Unlock()
			return nil
		}
		s := l.dropped[0]
		l.mu.Unlock()

		// One at a time and durably, or a power cut could leave a hole.
		err := errors.Join(s.Remove(), l.pool.FS.RemoveAll(snapshotPath(l.dir, s.Base)), l.pool.FS.SyncDir(l.dir))
		if err != nil {
			return fmt.Errorf("remove a segment: %w", err)
		}

		l.mu.Lock()
		l.dropped = l.dropped[1:]
		l.mu.Unlock()
	}
}

// Close makes everything durable, so that the next Open scans nothing, and
// closes the files. Nothing may be appended during or after it.
func (l *Log) Close() error {
	l.disk.Lock()
	err := l.checkpoint(true)
	l.disk.Unlock()
	l.Abandon()
	return err
}

// Abandon closes the files and writes nothing more.
func (l *Log) Abandon() {
	l.disk.Lock()
	defer l.disk.Unlock()
	l.mu.Lock()
	segments := append(l.dropped, l.segments...) //nolint:gocritic // Both lists end here.
	l.dropped = nil
	l.mu.Unlock()
	for _, s := range segments {
		s.Close()
	}
}
