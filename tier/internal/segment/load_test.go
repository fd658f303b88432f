package segment_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/segment"
)

var indexSuffixes = []string{segment.IndexSuffix, segment.TimeIndexSuffix}

func remove([]byte) []byte { return nil }

func TestIndexFormats(t *testing.T) {
	f := newFixture(t, 100)
	for _, timestamps := range [][]int64{{5}, {9, 7}, {8}, {3}, {4, 2}, {0x123}} {
		f.add(1, timestamps...)
	}
	f.seal()
	for suffix, want := range map[string]string{
		segment.IndexSuffix:     "00000003" + "00000092" + "00000006" + "0000011c",
		segment.TimeIndexSuffix: "0000000000000009" + "00000002" + "0000000000000123" + "00000007",
	} {
		if got := fmt.Sprintf("%x", f.file(suffix)); got != want {
			t.Errorf("%s holds %s, want %s", suffix, got, want)
		}
	}
	if f.Path() != "/00000000000000001000.log" || !bytes.Equal(f.file(segment.LogSuffix), f.content) {
		t.Errorf("%s does not hold just the batches", f.Path())
	}
}

func TestParseFileName(t *testing.T) {
	if offset, suffix, ok := segment.ParseFileName("09223372036854775807.index"); !ok || offset != math.MaxInt64 || suffix != ".index" {
		t.Errorf("got %d, %q, %v", offset, suffix, ok)
	}
	for _, name := range []string{"", "1.log", "-0000000000000000001.log", "+0000000000000000001.log", "99999999999999999999.log", "00000000000000000001.log.tmp"} {
		if _, _, ok := segment.ParseFileName(name); ok {
			t.Errorf("%q is taken for a segment's file", name)
		}
	}
}

func TestLoadReadsOnlyTheEnds(t *testing.T) {
	f := newFixture(t, 4096).fill(2000)
	mark, want := f.seal(), *f.Segment
	read := f.countReads(func() {
		if rebuilt, err := f.load(mark); rebuilt || err != nil {
			t.Fatalf("rebuilt %v, error %v", rebuilt, err)
		}
	})
	if read > len(f.content)/8 || f.Mark() != mark || f.First != want.First || f.Newest != want.Newest {
		t.Fatalf("read %d bytes of %d, and got %+v for %+v", read, len(f.content), *f.Segment, want)
	}
}

func TestBadIndexesAreRebuilt(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"missing":      remove,
		"cut short":    func(data []byte) []byte { return data[:len(data)-1] },
		"zeroed":       func(data []byte) []byte { return make([]byte, len(data)) },
		"preallocated": func(data []byte) []byte { return append(data, make([]byte, 240)...) },
		"wrong end":    flip(-1),
		"wrong value":  flip(-5),
	} {
		for _, suffix := range indexSuffixes {
			t.Run(name+suffix, func(t *testing.T) {
				f := newFixture(t, 200).fill(40)
				f.seal()
				want := f.file(suffix)
				f.alter(suffix, damage)
				if rebuilt, err := f.load(f.listed()); !rebuilt || err != nil {
					t.Fatalf("rebuilt %v, error %v", rebuilt, err)
				}
				if got := f.file(suffix); !bytes.Equal(got, want) {
					t.Fatalf("the new index is %x, want %x", got, want)
				}
				f.checkLookups()
			})
		}
	}
}

func TestLookupsSurviveDamageThatLoadDidNotSee(t *testing.T) {
	for _, suffix := range indexSuffixes {
		f := newFixture(t, 100).fill(14)
		f.seal()
		sound := f.file(suffix)
		for at := range int64(len(sound)) {
			f.alter(suffix, func([]byte) []byte { return flip(at)(slices.Clone(sound)) })
			f.checkLookups()
		}
		f.alter(suffix, func(data []byte) []byte { return data[:3] })
		f.checkLookups()
		f.alter(suffix, remove)
		f.pool.CloseIdle()
		f.pool.CloseIdle()
		f.checkLookups()
	}
}

// The largest timestamp lies in the middle, where only the time index can tell
// of it: a half-written one would have retention delete the segment too soon.
func TestPowerCutDuringARebuild(t *testing.T) {
	f := newFixture(t, 0).fill(400)
	f.add(1, 1_000_000)
	f.fill(5).seal()
	f.alter(segment.TimeIndexSuffix, remove)
	must(t, f.disk.SyncDir("/"))
	var images []*memfs.FS
	f.disk.Intercept(func(op memfs.Op) error {
		for seed := uint64(0); op.Mutates() && seed < 4; seed++ {
			images = append(images, f.disk.AfterPowerCut(seed*uint64(len(images))))
		}
		return nil
	})
	_, err := f.load(f.listed())
	must(t, err, f.disk.SyncDir("/"))
	for _, f.disk = range images {
		f.pool = &segment.Pool{FS: f.disk, Limit: 3}
		if _, err := f.load(f.listed()); err != nil || f.Newest != 1_000_000 {
			t.Fatalf("the newest timestamp is %d, error %v", f.Newest, err)
		}
	}
}

func TestIndexesServeFromMemoryWhileTheyCannotBeWritten(t *testing.T) {
	f := newFixture(t, 0)
	f.disk.Intercept(func(op memfs.Op) error {
		if op.Kind == memfs.Write && op.Path != f.Path() {
			return syscall.ENOSPC
		}
		return nil
	})
	f.fill(300).checkLookups()
	if err := f.Sync(); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("Sync gives %v, want ENOSPC", err)
	}
	if rebuilt, err := f.load(f.listed()); !rebuilt || err != nil {
		t.Fatalf("rebuilt %v, error %v", rebuilt, err)
	}
	f.checkLookups()
	f.disk.Intercept(nil)
	if rebuilt, err := f.load(f.fill(300).seal()); rebuilt || err != nil {
		t.Fatalf("with room again: rebuilt %v, error %v", rebuilt, err)
	}
	f.checkLookups()
}

func TestDamageIsNamedWithFileAndPosition(t *testing.T) {
	for name, at := range map[string]int64{"offset": 7, "length": 9, "magic": 16, "checksum": 18, "record": 64} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 200).fill(12)
			f.seal()
			f.alter(segment.LogSuffix, flip(f.positions[7]+at))
			damaged := f.file(segment.LogSuffix)

			err := f.Scan(base, func(record.Batch) {})
			wantDamage(t, err, f.Path(), f.positions[7])
			if code, ok := errors.AsType[*kerr.Error](err); ok {
				t.Fatalf("the damage carries the error code %v", code)
			}

			f.alter(segment.IndexSuffix, remove)
			_, err = f.load(f.listed())
			wantDamage(t, err, f.Path(), f.positions[7])
			if !bytes.Equal(f.file(segment.LogSuffix), damaged) {
				t.Fatal("Load changed the file")
			}
		})
	}
}

func TestReadNamesADamagedHeader(t *testing.T) {
	f := newFixture(t, 0).fill(12)
	f.alter(segment.LogSuffix, flip(f.positions[7]+16))
	_, _, err := f.Read(f.batches[7].BaseOffset(), f.End, 1000, true)
	wantDamage(t, err, f.Path(), f.positions[7])
	f.checkRead(f.batches[8].NextOffset()-1, f.End, 200, true)
}

func TestLoadNoticesAShortFile(t *testing.T) {
	f := newFixture(t, 200).fill(12)
	f.seal()
	for _, extra := range []int64{62, 5, 0} {
		f.alter(segment.LogSuffix, func(data []byte) []byte { return data[:f.positions[11]+extra] })
		_, err := f.load(f.listed())
		wantDamage(t, err, f.Path(), f.positions[11])
	}
}

func TestRecoverEndsAtTheLastWholeBatch(t *testing.T) {
	f := newFixture(t, 100).fill(6)
	for size := int64(len(f.content)); size >= 0; size-- {
		f.alter(segment.LogSuffix, func([]byte) []byte { return f.content[:size] })
		want := int64(0)
		for _, b := range f.batches {
			if want+int64(len(b)) > size {
				break
			}
			want += int64(len(b))
		}
		s, visited := segment.New(f.pool, "/", base), int64(0)
		torn, err := s.Recover(size, f.interval, func(b record.Batch) { visited += int64(len(b)) })
		must(t, err, s.Cut())
		s.Close()
		if left := int64(len(f.file(segment.LogSuffix))); s.Bytes != want || visited != want || left != want || (torn != nil) != (size > want) {
			t.Fatalf("of %d bytes, %d were kept, %d visited and %d left (%v); want %d", size, s.Bytes, visited, left, torn, want)
		}
	}
}

func TestRecoverDoesNotTakeAReadErrorForATornWrite(t *testing.T) {
	f := newFixture(t, 100).fill(6)
	f.disk.Intercept(func(op memfs.Op) error {
		if op.Kind == memfs.Read {
			return syscall.EIO
		}
		return nil
	})
	torn, err := segment.New(f.pool, "/", base).Recover(f.Bytes, f.interval, func(record.Batch) {})
	if torn != nil || !errors.Is(err, syscall.EIO) {
		t.Fatalf("torn %v, error %v", torn, err)
	}
}
