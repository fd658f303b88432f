package local

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/segment"
)

// Open recovers a partition directory. What lies before the checkpoint is
// trusted, and damage found there is a *segment.CorruptError. What follows it
// is scanned, and cut at the first bad batch; closed segments among that wait
// for Checkpoint, as after a roll. Open needs no free space.
func Open(pool *segment.Pool, dir string, limits Limits, logger *slog.Logger) (*Log, error) {
	found, err := list(pool.FS, dir)
	if err != nil {
		return nil, err
	}
	saved, err := readCheckpoint(pool.FS, dir)
	if err != nil {
		return nil, err
	}
	compaction, err := readCompaction(pool.FS, dir)
	if err != nil {
		return nil, err
	}
	if err := checkVersions(pool.FS, dir, found, saved.Aborts); err != nil {
		return nil, err
	}
	if found, err = resumeSwap(pool.FS, dir, found); err != nil {
		return nil, err
	}
	l := &Log{
		pool: pool, dir: dir, limits: limits, luck: time.Duration(rand.Int64()),
		listed: -1, marked: saved.Synced, epochs: saved.Epochs, snapshots: map[int64][]byte{},
		recorded: saved.Committed, committed: saved.Committed, sums: saved.Aborts, closing: saved.Closing, compaction: compaction,
	}
	l.compactable, l.endCompaction = context.WithCancel(context.Background())
	r := recovery{Log: l, found: found, logger: logger}
	if err := r.run(); err != nil {
		l.Abandon()
		return nil, err
	}
	if end := l.active().End; compaction == unknowable {
		logger.Warn("the record of a log's compaction is damaged; it is compacted afresh", "file", filepath.Join(dir, compactionFile))
		l.setCompaction(Compaction{Gaps: end, Purged: end})
		_ = writeCompaction(pool.FS, dir, l.compaction) // If not, the next start does the same.
	}
	return l, nil
}

type recovery struct {
	*Log
	found  listing
	logger *slog.Logger
}

func (r *recovery) run() error {
	mark := r.marked
	if len(r.found.bases) == 0 && mark.End == 0 {
		// Power failed before the directory's first sync had ended.
		r.segments = []*segment.Segment{r.newSegment(0)}
		return r.active().Create()
	}
	if len(r.found.bases) > 0 && mark.Base < r.found.bases[0] {
		// The checkpoint's segment was deleted before the next checkpoint.
		mark = segment.Mark{Base: r.found.bases[0], End: r.found.bases[0]}
	}
	at, ok := slices.BinarySearch(r.found.bases, mark.Base)
	if !ok {
		return &segment.CorruptError{Name: filepath.Join(r.dir, segment.FileName(mark.Base, segment.LogSuffix)), Err: errors.New("it is missing")}
	}
	r.synced, r.flushed = mark.Base, mark.End

	if err := r.loadSynced(r.found.bases[:at], mark); err != nil {
		return err
	}
	for _, name := range r.found.leftovers(r.found.bases[0], mark, r.sums) {
		if err := r.pool.FS.RemoveAll(filepath.Join(r.dir, name)); err != nil {
			return err
		}
	}
	var err error
	if r.producers, err = r.replay(copies(r.segments)); err != nil {
		return err
	}
	if err := r.loadAborts(); err != nil {
		return err
	}
	if err := r.scanUnsynced(r.found.bases[at+1:]); err != nil {
		return err
	}
	for _, s := range r.segments {
		s.Date(r.found.files[segment.FileName(s.Base, segment.LogSuffix)].ModTime())
	}
	return nil
}

// loadSynced opens the closed segments, and the next one up to mark.
func (r *recovery) loadSynced(closed []int64, mark segment.Mark) error {
	for i, base := range closed {
		if _, err := r.load(r.found.whole(base, r.found.bases[i+1])); err != nil {
			return err
		}
	}
	rebuilt, err := r.load(mark)
	if rebuilt {
		r.marked.IndexBytes = -1 // No mark equals it, so the next checkpoint stores the new indexes.
	}
	return err
}

func (r *recovery) load(mark segment.Mark) (rebuilt bool, err error) {
	s := r.newSegment(mark.Base)
	r.segments = append(r.segments, s)
	if rebuilt, err = s.Load(mark, r.limits.IndexInterval); err == nil && rebuilt {
		r.logger.Info("Rebuilt the indexes of a segment", "file", s.Path())
	}
	return rebuilt, err
}

// scanUnsynced takes in the rest of the active segment, and then the later ones.
func (r *recovery) scanUnsynced(later []int64) error {
	now := time.Now()
	for {
		s := r.active()
		torn, err := s.Recover(r.found.size(s.Base, segment.LogSuffix), r.limits.IndexInterval,
			func(batch record.Batch) { r.apply(batch, now) })
		switch {
		case err != nil:
			return err
		case len(later) > 0 && later[0] == s.End:
			// Whatever follows the last whole batch is a failed write's, and Sync cuts it.
			r.succeed(r.newSegment(later[0]))
			later = later[1:]
		case torn != nil:
			return r.cut(later, torn)
		case len(later) > 0:
			return r.cut(later, fmt.Errorf("the next segment begins at offset %d", later[0]))
		default:
			return nil
		}
	}
}

// cut ends the log after its last good batch, durably, before anything is
// appended over what is dropped.
func (r *recovery) cut(later []int64, cause error) error {
	s := r.active()
	r.logger.Warn("cut a log at a torn or damaged batch after its checkpoint",
		"dir", r.dir, "offset", s.End, "cause", cause)
	for _, base := range later {
		if err := segment.New(r.pool, r.dir, base).Remove(); err != nil {
			return err
		}
	}
	if err := r.pool.FS.SyncDir(r.dir); err != nil {
		return err
	}
	return s.Cut()
}
