package local_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

func TestBoundsFollowTheSyncs(t *testing.T) {
	f := threeSegments(t)
	want := func(want local.Bounds) {
		t.Helper()
		if got := f.Bounds(); got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	}
	want(local.Bounds{Active: 10, End: 15})
	if n := f.Drop(9); n != 1 {
		t.Fatalf("dropped %d segments", n)
	}
	want(local.Bounds{Start: 5, Synced: 5, Flushed: 5, Active: 10, End: 15})
	must(t, f.Checkpoint())
	want(local.Bounds{Start: 5, Synced: 10, Flushed: 10, Active: 10, End: 15})
	must(t, f.Flush())
	f.Drop(99)
	want(local.Bounds{Start: 10, Synced: 10, Flushed: 15, Active: 10, End: 15})
	if _, ok := f.Segment(9); ok {
		t.Fatal("a dropped segment is served")
	}
}

func TestAFlushCostsOneFsyncOrNone(t *testing.T) {
	f := newFixture(t).add(1)
	must(t, f.Flush())
	before := f.add(3).disk.Mutations()
	must(t, f.Flush(), f.Flush(), f.Checkpoint(), f.Purge())
	if n := f.disk.Mutations() - before; n != 1 {
		t.Fatalf("%d operations", n)
	}
}

func TestAppendsAndReadsGoOnDuringAnFsync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, resume, done := threeSegments(t), make(chan struct{}), make(chan error)
		f.disk.Intercept(func(op memfs.Op) error {
			if op.Kind == memfs.Sync {
				<-resume
			}
			return nil
		})
		go func() { done <- f.Checkpoint() }()
		synctest.Wait()
		must(t, f.add(2).roll().add(2).checkBatches(f.Log))
		f.Drop(17)
		close(resume)
		must(t, <-done, f.Purge(), f.Flush())
		f.cutPower()
		f.check()
	})
}

func TestNothingIsVouchedForAfterAFailedFsync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t).add(2)
		must(t, f.Flush())
		fail(f.add(2).disk, memfs.Sync, "*", syscall.EIO)
		first := f.Flush()
		f.disk.Intercept(nil)
		f.add(2).roll().Drop(6)
		for i, err := range []error{first, f.Flush(), f.Checkpoint(), f.Purge(), f.Close()} {
			if !errors.Is(err, vfs.ErrSync) {
				t.Fatalf("call %d gives %v", i, err)
			}
		}
		f.model = f.model[:2]
		f.cutPower()
		f.check()
	})
}

func TestAClosedLogTouchesNothing(t *testing.T) {
	f := threeSegments(t)
	f.SetLimits(local.Limits{})
	must(t, f.Close())
	before := f.disk.Mutations()
	f.Drop(15)
	_, appendErr := f.try(1, time.Now())
	_, rollErr := f.Roll(10)
	for i, err := range []error{appendErr, rollErr, f.Flush(), f.Checkpoint(), f.Purge(), f.Close()} {
		if !errors.Is(err, segment.ErrGone) {
			t.Errorf("call %d gives %v", i, err)
		}
	}
	if n := f.disk.Mutations() - before; n != 0 || f.disk.OpenFiles() != 0 {
		t.Fatalf("%d operations, and %d open files", n, f.disk.OpenFiles())
	}
}

func TestPurgeKeepsTheStateOfUnsyncedSegments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := threeSegments(t).roll()
		f.Drop(15)
		must(t, f.Purge())
		f.cutPower()
		f.check()
	})
}

func TestAFullDiskCanBeFreedAndRestarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := threeSegments(t)
		f.disk.SetCapacity(0)
		if err := f.Close(); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("Close gives %v", err)
		}
		f.cutPower()
		if err := f.Checkpoint(); !errors.Is(err, syscall.ENOSPC) || f.Bounds().Synced != 0 {
			t.Fatalf("Checkpoint gives %v, and %+v", err, f.Bounds())
		}
		f.Drop(10)
		must(t, f.Purge())
		if _, ok := f.files()[pathOf(5, ".log")]; ok {
			t.Fatal("a purged segment is still there")
		}
		f.disk.SetCapacity(1 << 20)
		must(t, f.add(1).Close())
		f.cutPower()
		f.check()
	})
}

func TestAPurgeOnAFullDiskNeverLosesThePlace(t *testing.T) {
	f := newFixture(t).add(5)
	must(t, f.Flush())
	f.roll().Drop(5)
	disk := f.disk
	disk.SetCapacity(0)
	disk.Intercept(func(op memfs.Op) error {
		for seed := uint64(0); op.Mutates() && seed < 50; seed++ {
			after := &fixture{t: t, disk: disk.AfterPowerCut(seed)}
			if after.open(); after.Bounds().End != 5 {
				t.Fatalf("a power cut before %s %s leaves %+v", op.Kind, op.Path, after.Bounds())
			}
		}
		return nil
	})
	must(t, f.Purge())
}

func TestNoFileIsLeftBehind(t *testing.T) {
	f := threeSegments(t)
	for range 2 {
		must(t, f.add(1).Close())
		f.open()
	}
	f.Drop(5)
	must(t, f.add(1).roll().Checkpoint())
	var got []string
	for _, path := range slices.Sorted(maps.Keys(f.files())) {
		got = append(got, strings.TrimLeft(strings.TrimPrefix(path, dir), "/0"))
	}
	want := strings.Fields(`5.index 5.log 5.snapshot 5.timeindex 10.index 10.log 10.snapshot 10.timeindex
		18.log 18.snapshot checkpoint.json partition.metadata`)
	if !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
