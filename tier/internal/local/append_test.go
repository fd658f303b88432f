package local_test

import (
	"errors"
	"math"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/segment"
)

func TestEachTriggerAloneRolls(t *testing.T) {
	size := int64(len(newFixture(t).add(1).model[0]))
	for name, c := range map[string]struct {
		limit func(*local.Limits)
		// Between two batches, the clock and the timestamp advance by these.
		clock, timestamp time.Duration
		want             []int64
	}{
		"none":           {func(*local.Limits) {}, 1000 * time.Hour, 1000 * time.Hour, nil},
		"size":           {func(l *local.Limits) { l.SegmentBytes = 3 * size }, 0, 0, []int64{3, 6, 9}},
		"oversize batch": {func(l *local.Limits) { l.SegmentBytes = 1 }, 0, 0, []int64{1, 2, 3, 4, 5, 6, 7, 8, 9}},
		"clock":          {func(l *local.Limits) { l.SegmentAge = time.Minute }, 20 * time.Second, 0, []int64{4, 8}},
		"timestamps":     {func(l *local.Limits) { l.SegmentAge = time.Minute }, 0, 20 * time.Second, []int64{4, 8}},
		"offset index":   {func(l *local.Limits) { l.IndexBytes, l.IndexInterval = 4*12, 0 }, 0, 0, []int64{7}},
		"time index":     {func(l *local.Limits) { l.IndexBytes, l.IndexInterval = 4*12, 0 }, 0, time.Second, []int64{4, 8}},
	} {
		t.Run(name, func(t *testing.T) {
			f, limits := newFixture(t), roomy
			c.limit(&limits)
			f.SetLimits(limits)
			var rolls, bases []int64
			for i := range time.Duration(10) {
				a, err := f.try(int64(i)*c.timestamp.Milliseconds(), time.Unix(int64(i)*int64(c.clock.Seconds()), 0))
				if must(t, err); a.Rolled {
					rolls = append(rolls, a.Base)
				}
			}
			for _, s := range f.Segments(0, math.MaxInt)[1:] {
				bases = append(bases, s.Base)
			}
			if !slices.Equal(rolls, c.want) || !slices.Equal(bases, c.want) {
				t.Fatalf("rolled at %v, with segments at %v; want %v", rolls, bases, c.want)
			}
			must(t, f.checkBatches(f.Log))
		})
	}
}

func TestJitterShortensTheAgeWithinItsBound(t *testing.T) {
	const longest = time.Duration(math.MaxInt64)
	for _, c := range []struct{ age, jitter, least time.Duration }{
		{time.Hour, 0, time.Hour}, {time.Hour, time.Minute, 59 * time.Minute}, {time.Hour, longest, 1},
		{longest, 0, longest}, {longest, time.Hour, longest - time.Hour}, {longest, longest, 1},
	} {
		f, limits, seen := newFixture(t), roomy, map[time.Duration]bool{}
		limits.SegmentAge, limits.SegmentJitter = c.age, c.jitter
		f.SetLimits(limits)
		for range 20 {
			age := f.add(1).roll().MaxAge(limits)
			if seen[age] = true; age < c.least || age > c.age || age != f.MaxAge(limits) {
				t.Fatalf("%+v: the age is %v", c, age)
			}
		}
		if (len(seen) > 1) != (c.jitter > 0) {
			t.Errorf("%+v: the ages are %v", c, seen)
		}
	}
}

func TestARestartDoesNotMakeASegmentYoung(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, limits, begun := newFixture(t), roomy, time.Now()
		_, err := f.try(begun.UnixMilli(), begun)
		must(t, err, f.Close())
		time.Sleep(2 * time.Hour)
		f.open()
		limits.SegmentAge = time.Hour
		f.SetLimits(limits)
		if a, err := f.try(begun.UnixMilli(), time.Now()); err != nil || !a.Rolled {
			t.Fatalf("got %+v, %v", a, err)
		}
	})
}

func TestRollClosesOnlyTheSegmentThatWasMeant(t *testing.T) {
	f := newFixture(t).add(1).roll()
	empty, err1 := f.Roll(1)
	stale, err2 := f.add(1).Roll(0)
	if must(t, err1, err2); empty || stale {
		t.Fatalf("rolled an empty segment: %v; a later one: %v", empty, stale)
	}
}

func TestARepeatIsAnsweredWithoutRoomAndAfterARestart(t *testing.T) {
	f, noRoom := newFixture(t).add(3), errors.New("no room")
	refuse := func(int64) error { return noRoom }
	must(t, f.Flush())
	for range 2 {
		a, err := f.Append(slices.Clone(f.model[1]), 9, time.Now(), refuse)
		if err != nil || !a.Repeated || a.Base != 1 || a.End != 2 || f.Bounds().End != 3 {
			t.Fatalf("got %+v, %v", a, err)
		}
		f.cutPower()
	}

	first, second := f.next(50, record.Record{}), record.Build(record.None, &record.Producer{ID: 50, Sequence: 1}, record.Record{})
	if _, err := f.Append(first, 9, time.Now(), refuse); !errors.Is(err, noRoom) {
		t.Fatalf("without room: %v", err)
	}
	if _, err := f.Append(second, 9, time.Now(), admit); !errors.Is(err, kerr.OutOfOrderSequenceNumber) {
		t.Fatalf("a batch that overtakes a refused one: %v", err)
	}
}

func TestExpiredProducersAndEpochsStayForgotten(t *testing.T) {
	f := threeSegments(t)
	f.ExpireProducers(time.Now().Add(time.Hour))
	f.ForgetEpochs(9)
	must(t, f.Close())
	f.open()
	if want := (epoch.History{{Epoch: 2, Start: 8}, {Epoch: 3, Start: 12}}); !slices.Equal(f.Epochs(), want) {
		t.Fatalf("the epochs are %v, want %v", f.Epochs(), want)
	}
	if a, err := f.Append(slices.Clone(f.model[14]), 3, time.Now(), admit); err != nil || a.Repeated {
		t.Fatalf("got %+v, %v", a, err)
	}
}

func TestAFailedRollOrWriteChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, limits := newFixture(t).add(2), roomy
		limits.SegmentBytes = 1
		f.SetLimits(limits)
		for _, kind := range []memfs.Kind{memfs.Create, memfs.Write} {
			fail(f.disk, kind, "*", syscall.ENOSPC)
			if a, err := f.try(1, time.Now()); !errors.Is(err, syscall.ENOSPC) || a.Rolled != (kind == memfs.Write) || f.Bounds().End != 2 {
				t.Fatalf("a failed %s gives %+v, %v", kind, a, err)
			}
		}
		f.disk.Intercept(nil)
		must(t, f.add(2).Flush())
		f.cutPower()
		f.check()
	})
}

func TestEverythingAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, done := newFixture(t), make(chan struct{})
		f.SetLimits(tight)
		var group errgroup.Group
		ticks := make(chan int64)
		for _, work := range []func(offset int64) error{
			func(int64) error { return f.Flush() },
			func(int64) error { return f.Checkpoint() },
			func(offset int64) error {
				f.Drop(offset - 4)
				return f.Purge()
			},
			func(offset int64) error {
				s := f.Segments(offset-6, math.MaxInt)[0]
				if err := s.Scan(offset-6, func(record.Batch) {}); !errors.Is(err, segment.ErrGone) {
					return err
				}
				return nil
			},
		} {
			group.Go(func() (err error) {
				for {
					select {
					case offset := <-ticks:
						err = errors.Join(err, work(offset))
					case <-done:
						return err
					}
				}
			})
		}
		for range 500 {
			ticks <- f.add(1).end()
		}
		close(done)
		must(t, group.Wait(), f.Flush())
		f.cutPower()
		f.check()
	})
}
