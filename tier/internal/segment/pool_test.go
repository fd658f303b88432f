package segment_test

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/segment"
)

// neighbours makes n more segments of one batch in the fixture's pool.
func (f *fixture) neighbours(n int64) (segments []*segment.Segment) {
	for i := range n {
		s, batch := segment.New(f.pool, "/", i), f.next(1, 1)
		batch.Assign(i, 0)
		must(f.t, s.Create(), s.Append(batch, 0, time.Time{}))
		segments = append(segments, s)
	}
	return segments
}

func (f *fixture) wantOpen(want int) {
	f.t.Helper()
	if f.pool.Open() != want || f.disk.OpenFiles() != want {
		f.t.Fatalf("the pool counts %d open files and the disk %d, want %d", f.pool.Open(), f.disk.OpenFiles(), want)
	}
}

func readAll(s *segment.Segment) (record.Span, error) {
	span, _, err := s.Read(s.Base, s.End, 1<<20, true)
	return span, err
}

func TestSpansStayWithinTheBudget(t *testing.T) {
	f := newFixture(t, 0)
	segments := f.neighbours(10)
	f.wantOpen(f.pool.Limit)

	var spans []record.Span
	for _, s := range segments {
		span, err := readAll(s)
		must(t, err)
		spans = append(spans, span)
	}
	f.pool.CloseIdle()
	f.pool.CloseIdle()
	f.wantOpen(f.pool.Limit/2 + 1)
	for _, span := range spans {
		_, err := span.AppendTo(nil)
		must(t, err)
		span.Release()
	}
	f.wantOpen(f.pool.Limit)
}

func TestIdleFilesAreClosed(t *testing.T) {
	f := newFixture(t, 0).fill(1)
	f.neighbours(2)
	f.pool.CloseIdle()
	f.wantOpen(3)
	f.checkLookups()
	f.pool.CloseIdle()
	f.wantOpen(1)
	f.pool.CloseIdle()
	f.wantOpen(0)
	f.checkLookups()
}

func TestASpanOutlivesItsSegment(t *testing.T) {
	f := newFixture(t, 0).fill(5)
	f.seal()
	span, err := readAll(f.Segment)
	must(t, err, f.Remove())
	if _, err := readAll(f.Segment); !errors.Is(err, segment.ErrGone) {
		t.Fatalf("a read of a removed segment gives %v", err)
	}
	if got, err := span.AppendTo(nil); err != nil || !bytes.Equal(got, f.content) {
		t.Fatalf("the span gives %d bytes of %d, error %v", len(got), len(f.content), err)
	}
	span.Release()
	f.wantOpen(0)
	if left, err := f.disk.ReadDir("/"); len(left) != 0 || err != nil {
		t.Fatalf("%v is left, error %v", left, err)
	}
}

func TestReadersRaceWithRemoval(t *testing.T) {
	f := newFixture(t, 0)
	segments := f.neighbours(200)
	var group errgroup.Group
	for range 4 {
		group.Go(func() error {
			for _, s := range segments {
				span, err := readAll(s)
				if err == nil {
					f.pool.CloseIdle()
					_, err = span.AppendTo(nil)
					span.Release()
				}
				if err != nil && !errors.Is(err, segment.ErrGone) {
					return err
				}
			}
			return nil
		})
	}
	for _, s := range segments {
		must(t, s.Remove())
	}
	must(t, group.Wait())
	f.wantOpen(0)
}
