package local_test

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/segment"
)

// checkpoints are the places where a log of three segments may have its own.
var checkpoints = map[string]func(*testing.T) *fixture{
	"nowhere": threeSegments,
	"at the last segment": func(t *testing.T) *fixture {
		f := threeSegments(t)
		f.SetCommitted(15)
		must(t, f.Checkpoint())
		return f
	},
	"inside the last segment": func(t *testing.T) *fixture {
		f := newFixture(t).add(5).roll().add(5).roll().add(3)
		f.SetCommitted(13)
		must(t, f.Close())
		f.open()
		return f.add(2)
	},
}

// survives checks what a power cut now would leave: a prefix of the model that
// ends between two offsets, with the producers and epochs of just that.
func (f *fixture) survives(least, most int64) error {
	for seed := range uint64(3) {
		l, err := local.Open(poolOn(f.disk.AfterPowerCut(seed)), dir, roomy, quiet)
		if err != nil {
			return err
		}
		if end := l.Bounds().End; end < least || end > most || l.Committed() > end {
			return fmt.Errorf("it ends at %d with %d committed, and should in [%d, %d]", end, l.Committed(), least, most)
		}
		if err := errors.Join(f.checkBatches(l), f.checkState(l)); err != nil {
			return err
		}
	}
	return nil
}

// truncate cuts the log and writes other records there, with a power cut before
// every write of the truncation. The disk leaves out what skips chooses.
func (f *fixture) truncate(offset int64, skips func(memfs.Op) bool) (failure error) {
	cut, err := f.Locate(offset)
	must(f.t, err, f.Flush())
	f.Revoke()
	f.disk.Intercept(func(op memfs.Op) error {
		if op.Mutates() && failure == nil {
			if err := f.survives(offset, f.end()); err != nil {
				failure = fmt.Errorf("a power cut before %s %s: %w", op.Kind, op.Path, err)
			}
		}
		if skips(op) {
			return memfs.ErrSkip
		}
		return nil
	})
	must(f.t, local.Truncate(poolOn(f.disk), dir, cut))
	f.disk.Intercept(nil)
	for path := range f.files() {
		if base, _, ours := segment.ParseFileName(filepath.Base(path)); ours && base > offset {
			return fmt.Errorf("%s is left", path)
		}
	}
	if failure = errors.Join(failure, f.survives(offset, offset)); failure != nil {
		return failure
	}

	f.model = f.between(0, offset)
	f.open()
	for range 12 {
		_, err := f.try(1000-f.end(), time.Now())
		must(f.t, err)
	}
	must(f.t, f.Close())
	return f.survives(f.end(), f.end())
}

func TestPowerCutAtEveryWriteOfATruncation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for where, build := range checkpoints {
			for _, offset := range []int64{0, 3, 5, 11, 13, 14} {
				if err := build(t).truncate(offset, func(memfs.Op) bool { return false }); err != nil {
					t.Fatalf("a checkpoint %s, a cut at %d: %v", where, offset, err)
				}
			}
		}
	})
}

func TestATruncationNeedsItsFsyncs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for pattern, kind := range map[string]memfs.Kind{"*.log": memfs.Sync, "*.tmp": memfs.Sync, "orders-0": memfs.SyncDir} {
			if checkpoints["at the last segment"](t).truncate(3, func(op memfs.Op) bool { return matches(op, kind, pattern) }) == nil {
				t.Errorf("it passes without the fsync of %s", pattern)
			}
		}
	})
}

func TestATruncationThatFailedCanBeRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for n, failed := 1, true; failed; n++ {
			f := checkpoints["inside the last segment"](t)
			cut, err := f.Locate(7)
			must(t, err)
			f.Revoke()
			f.disk.CutAt(n)
			failed = local.Truncate(poolOn(f.disk), dir, cut) != nil
			f.disk = f.disk.AfterKill()
			must(t, local.Truncate(poolOn(f.disk), dir, cut), f.survives(7, 7))
		}
	})
}

func TestReplicatedRunsRollAndRecoverLikeAppends(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, f := newFixture(t).add(40), newFixture(t)
		f.SetLimits(tight)
		f.model = leader.model
		rolled, err := f.Replicate(slices.Concat(f.model...), time.Now())
		must(t, err, f.Flush(), f.survives(40, 40))
		for _, s := range f.Segments(0, math.MaxInt) {
			if !rolled || s.Bytes > tight.SegmentBytes || s.End < 40 && s.Bytes < tight.SegmentBytes/2 {
				t.Fatalf("segment %d has %d bytes", s.Base, s.Bytes)
			}
		}
		f.check()
	})
}
