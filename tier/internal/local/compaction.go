package local

import (
	"errors"
	"math"
	"path/filepath"

	"github.com/firn/firn/tier/internal/compact"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

const compactionFile = "compaction.json"

// Compaction is what has been done to a log, here or in the logs that it was copied
// from. Its offsets are exclusive, and zero for a log that was never compacted.
// Gaps and Purged are durable before the segments change, and Clean after.
type Compaction struct {
	// Below Gaps, batches may be missing or empty.
	Gaps int64 `json:"gaps"`
	// Below Purged, tombstones may be missing.
	Purged int64 `json:"purged"`
	// Below Clean, no key has two records.
	Clean int64 `json:"clean"`
	// Tombstone is the first below Clean to expire, if there is any.
	Tombstone *compact.Tombstone `json:"tombstone,omitempty"`
}

// Settled is the offset below which the log cannot be truncated: records before a
// cut may have given way to some after it.
func (c Compaction) Settled() int64 { return max(c.Gaps, c.Clean) }

type storedCompaction struct {
	seal
	Compaction
}

// unknowable stands in for a damaged file, until the log's end is known. It costs
// work, here and on replicas that are behind, and no record.
var unknowable = Compaction{Gaps: math.MaxInt64, Purged: math.MaxInt64}

func readCompaction(fsys vfs.FS, dir string) (Compaction, error) {
	var stored storedCompaction
	err := readSealed(fsys, filepath.Join(dir, compactionFile), &stored)
	if _, damaged := errors.AsType[*segment.CorruptError](err); damaged {
		return unknowable, nil
	}
	return stored.Compaction, err
}

func writeCompaction(fsys vfs.FS, dir string, c Compaction) error {
	return writeSealed(fsys, filepath.Join(dir, compactionFile), &storedCompaction{Compaction: c})
}

// Compaction returns what is durable of it.
func (l *Log) Compaction() Compaction {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.compaction
}

// DiskStart returns the first offset that a restart could find on disk.
func (l *Log) DiskStart() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.dropped) > 0 {
		return l.dropped[0].Base
	}
	return l.segments[0].Base
}

// Admit durably allows for gaps and for missing tombstones below two offsets.
func (l *Log) Admit(gaps, purged int64) error {
	return l.amend(func(c *Compaction) { c.Gaps, c.Purged = max(c.Gaps, gaps), max(c.Purged, purged) })
}

func (l *Log) amend(change func(*Compaction)) error {
	return l.withDisk(func() error {
		last := l.Compaction()
		next := last
		if change(&next); next == last {
			return nil
		}
		if err := writeCompaction(l.pool.FS, l.dir, next); err != nil {
			return err
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.setCompaction(next)
		return nil
	})
}

func (l *Log) setCompaction(c Compaction) {
	l.compaction = c
	for _, s := range l.segments {
		s.Gaps = c.Gaps
	}
}

// newSegment returns an empty segment of the log, without touching the disk.
func (l *Log) newSegment(base int64) *segment.Segment {
	s := segment.New(l.pool, l.dir, base)
	s.Gaps = l.compaction.Gaps
	return s
}

// soil takes back the claim that a directory which is not open is clean beyond offset.
func soil(fsys vfs.FS, dir string, offset int64) error {
	c, err := readCompaction(fsys, dir)
	if err != nil || c.Clean <= offset {
		return err
	}
	c.Clean, c.Tombstone = offset, nil
	return writeCompaction(fsys, dir, c)
}
