package segment_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/segment"
)

func TestReadMatchesTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := drawFixture(t)
		maxBytes := rapid.OneOf(rapid.IntRange(0, len(f.content)), rapid.Just(math.MaxInt)).Draw(t, "maxBytes")
		atLeastOne := rapid.Bool().Draw(t, "atLeastOne")
		for offset := int64(base - 1); offset <= f.End+1; offset++ {
			for limit := offset; limit <= f.End+1; limit++ {
				f.checkRead(offset, limit, maxBytes, atLeastOne)
			}
		}
		f.Close()
		if n := f.disk.OpenFiles(); n != 0 {
			t.Fatalf("%d files stay open", n)
		}
	})
}

func TestReadAtEverySize(t *testing.T) {
	f := newFixture(t, 150).fill(10)
	for _, b := range f.batches {
		for maxBytes := range len(f.content) + 2 {
			f.checkRead(b.NextOffset()-1, f.End, maxBytes, maxBytes%2 == 0)
		}
	}
}

func TestPositionSectionAndScanBeginAtTheBatch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := drawFixture(t)
		offset := rapid.Int64Range(base-1, f.End+1).Draw(t, "offset")
		want := f.content
		for _, b := range f.batches {
			if b.NextOffset() <= offset {
				want = want[len(b):]
			}
		}
		var scanned, section []byte
		position, err := f.Position(offset)
		must(t, err, f.Scan(offset, func(b record.Batch) { scanned = append(scanned, b...) }))
		must(t, f.Section(position, func(r *io.SectionReader) (err error) {
			section, err = io.ReadAll(r)
			return err
		}))
		if !bytes.Equal(scanned, want) || !bytes.Equal(section, want) {
			t.Fatalf("scanned %d bytes, and the section has %d; want %d", len(scanned), len(section), len(want))
		}
	})
}

func TestScanTakesBatchesLargerThanItsBuffer(t *testing.T) {
	f := newFixture(t, 4096)
	for _, size := range []int{200 << 10, 100 << 10, 300 << 10, 1, 500 << 10} {
		f.add(size, 1)
	}
	var scanned []byte
	must(t, f.Scan(base, func(b record.Batch) { scanned = append(scanned, b...) }))
	if !bytes.Equal(scanned, f.content) {
		t.Fatalf("scanned %d bytes that differ from the %d written", len(scanned), len(f.content))
	}
}

func TestTimeLookupsMatchAScan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := drawFixture(t)
		minOffset := rapid.Int64Range(base-1, f.End).Draw(t, "minOffset")
		for timestamp := range int64(14) {
			f.checkFindTime(timestamp, minOffset)
		}
		for _, b := range f.batches {
			want := segment.Hit{Timestamp: -1}
			for _, r := range f.records {
				if r.Offset >= minOffset && r.Offset < b.NextOffset() && r.Timestamp > want.Timestamp {
					want = r
				}
			}
			got, found, err := f.FindNewest(minOffset, b.NextOffset())
			if err != nil || found != (want.Timestamp >= 0) || found && got != want {
				t.Fatalf("FindNewest(%d, %d) = %+v, %v, %v; a scan gives %+v", minOffset, b.NextOffset(), got, found, err, want)
			}
		}
	})
}

func TestLookupsReadLittleOfALongSegment(t *testing.T) {
	f := newFixture(t, 0).fill(1100) // Several pages of each index are in its file, and some entries are not.
	for range 2 {
		for _, b := range f.batches {
			read := f.countReads(func() {
				f.checkRead(b.BaseOffset(), f.End, 400, true)
				f.checkFindTime(b.MaxTimestamp(), 0)
			})
			if read > len(f.content)/3 {
				t.Fatalf("two lookups at offset %d read %d bytes of %d", b.BaseOffset(), read, len(f.content))
			}
		}
		f.seal()
	}
}

func TestACopyGoesOnDescribingItsPrefix(t *testing.T) {
	f := newFixture(t, 0).fill(250)
	old := *f
	old.Segment = new(*f.Segment)
	f.fill(300).seal()
	old.checkLookups()
	old.checkRead(base, math.MaxInt64, math.MaxInt, false)
}

func TestFailedAppendLeavesNoTrace(t *testing.T) {
	f := newFixture(t, 0).fill(5)
	f.disk.SetCapacity(f.Bytes + 30)
	before := f.Mark()
	if err := f.Append(f.next(10, 9999), 0, time.Time{}); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("got %v, want ENOSPC", err)
	}
	if f.Mark() != before || f.Newest == 9999 || !bytes.Equal(f.file(segment.LogSuffix), f.content) {
		t.Fatalf("the segment went from %+v to %+v, or its file changed", before, f.Mark())
	}
	f.disk.SetCapacity(1 << 20)
	f.fill(5).checkLookups()
}

func TestFits(t *testing.T) {
	f := newFixture(t, 0)
	if !f.Fits(f.next(100, 1), 1, 0) {
		t.Fatal("an empty segment refuses a batch")
	}
	f.add(1, 1)
	batch := f.next(1, 2)
	if both := f.Bytes + int64(len(batch)); !f.Fits(batch, both, 1000) || f.Fits(batch, both-1, 1000) {
		t.Fatalf("the limit does not lie at %d bytes", both)
	}
	if batch.Assign(base+math.MaxInt32, 0); f.Fits(batch, 1000, 1000) {
		t.Fatal("an offset fits that the indexes cannot address")
	}
}
