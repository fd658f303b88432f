package local

import (
	"errors"
	"hash/crc32"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

// abortSums has, by base offset, the checksum of each segment's aborts, if there are
// any. Without it a .txnindex file that is lost would pass aborted records as committed.
type abortSums map[int64]uint32

func sumAborts(aborts segment.Aborts) uint32 {
	return crc32.Checksum(aborts.Index(), segment.Castagnoli)
}

// outside returns the sums of the segments that do not begin in [from, to).
func (sums abortSums) outside(from, to int64) abortSums {
	rest := abortSums{}
	for base, sum := range sums {
		if base < from || base >= to {
			rest[base] = sum
		}
	}
	return rest
}

func abortIndexPath(dir string, base int64) string {
	return filepath.Join(dir, segment.FileName(base, segment.AbortIndexSuffix))
}

// indexAborts writes the .txnindex files of contiguous segments, and returns the sums
// for a checkpoint that covers them. It needs the disk lock.
func (l *Log) indexAborts(segments []segment.Segment) (abortSums, error) {
	l.mu.Lock()
	aborts, start := l.aborts, l.onDisk(0)[0].Base
	l.mu.Unlock()
	sums := l.sums.outside(0, start)
	if len(segments) > 0 {
		sums = sums.outside(segments[0].Base, segments[len(segments)-1].End)
	}
	for i := range segments {
		s := &segments[i]
		if own := aborts.From(s.Base).Before(s.End); len(own) > 0 {
			if err := vfs.Replace(l.pool.FS, abortIndexPath(l.dir, s.Base), own.Index()); err != nil {
				return nil, err
			}
			sums[s.Base] = sumAborts(own)
		}
	}
	return sums, nil
}

// reindexAborts does that for segments which the checkpoint covers already. If the
// disk has no room, the old sums stay, and have the next start rebuild the files.
func (l *Log) reindexAborts(segments []segment.Segment) error {
	sums, err := l.indexAborts(segments)
	if err == nil && !maps.Equal(sums, l.sums) {
		var saved checkpoint
		if saved, err = readCheckpoint(l.pool.FS, l.dir); err == nil {
			saved.Aborts = sums
			err = writeCheckpoint(l.pool.FS, l.dir, saved)
		}
	}
	switch {
	case err == nil:
		l.sums = sums
	case errors.Is(err, vfs.ErrSync):
		return err
	}
	return nil
}

// loadAborts finds the aborts of the segments that the checkpoint covers.
func (r *recovery) loadAborts() error {
	listed := r.sums.outside(0, r.segments[0].Base)
	for _, s := range r.segments {
		sum, expected := listed[s.Base]
		if !expected {
			continue
		}
		data, err := r.pool.FS.ReadFile(abortIndexPath(r.dir, s.Base))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if own := segment.ParseAbortIndex(data).Before(s.End); len(own) > 0 && sumAborts(own) == sum {
			r.aborts = append(r.aborts, own...)
			delete(listed, s.Base)
		}
	}
	if len(listed) == 0 {
		return nil
	}
	r.logger.Info("Rebuilding the indexes of aborted transactions", "file", abortIndexPath(r.dir, slices.Min(slices.Collect(maps.Keys(listed)))))
	return r.rebuildAborts()
}

func (r *recovery) rebuildAborts() error {
	producers, _, err := r.readSnapshot(r.segments[0].Base)
	r.aborts = nil
	now := time.Now()
	for _, s := range r.segments {
		if err == nil && s.Bytes > 0 {
			err = s.Scan(s.Base, func(batch record.Batch) { track(&producers, &r.aborts, batch, now) })
		}
	}
	if err != nil {
		return err
	}
	return r.reindexAborts(copies(r.segments))
}
