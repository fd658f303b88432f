package segment_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/segment"
)

const base = 1000

func must(t rapid.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// fixture is a segment, and the plain lists that its answers are held against.
type fixture struct {
	*segment.Segment
	t        rapid.TB
	disk     *memfs.FS
	pool     *segment.Pool
	interval int64

	content   []byte
	batches   []record.Batch
	positions []int64
	records   []segment.Hit
}

func newFixture(t rapid.TB, interval int64) *fixture {
	f := &fixture{t: t, disk: memfs.New(), interval: interval}
	f.pool = &segment.Pool{FS: f.disk, Limit: 3}
	f.Segment = segment.New(f.pool, "/", base)
	must(t, f.Create())
	return f
}

func (f *fixture) next(valueBytes int, timestamps ...int64) record.Batch {
	records := make([]record.Record, len(timestamps))
	for i, ts := range timestamps {
		records[i] = record.Record{Timestamp: ts, Value: bytes.Repeat([]byte{'v'}, valueBytes)}
	}
	batch := record.Build(record.None, nil, records...)
	batch.Assign(f.End, int32(len(f.batches)/4))
	return batch
}

func (f *fixture) add(valueBytes int, timestamps ...int64) {
	batch := f.next(valueBytes, timestamps...)
	must(f.t, f.Append(batch, f.interval, time.Time{}))
	for i, ts := range timestamps {
		f.records = append(f.records, segment.Hit{Offset: batch.BaseOffset() + int64(i), Timestamp: ts, Epoch: batch.LeaderEpoch()})
	}
	f.batches, f.positions = append(f.batches, batch), append(f.positions, int64(len(f.content)))
	f.content = append(f.content, batch...)
}

// fill adds n small batches whose timestamps rise on the whole, but not in order.
func (f *fixture) fill(n int) *fixture {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range int64(n) {
		timestamps := make([]int64, 1+random.IntN(3))
		for j := range timestamps {
			timestamps[j] = 10*i + random.Int64N(25)
		}
		f.add(random.IntN(20), timestamps...)
	}
	return f
}

// drawFixture draws a segment that is still active, or closed, or loaded again.
func drawFixture(t *rapid.T) *fixture {
	f := newFixture(t, rapid.SampledFrom([]int64{0, 100, 300, 4096}).Draw(t, "interval"))
	for range rapid.IntRange(0, 10).Draw(t, "batches") {
		f.add(rapid.SampledFrom([]int{0, 5, 60, 2500}).Draw(t, "bytes"), rapid.SliceOfN(rapid.Int64Range(-1, 12), 1, 3).Draw(t, "timestamps")...)
	}
	switch rapid.SampledFrom([]string{"active", "closed", "loaded"}).Draw(t, "state") {
	case "closed":
		f.seal()
	case "loaded":
		if rebuilt, err := f.load(f.seal()); rebuilt || err != nil {
			t.Fatalf("loading a sound segment: rebuilt %v, error %v", rebuilt, err)
		}
	}
	return f
}

func (f *fixture) seal() segment.Mark {
	f.Seal()
	must(f.t, f.Sync(), f.disk.SyncDir("/"))
	f.Synced()
	return f.Mark()
}

func (f *fixture) load(mark segment.Mark) (rebuilt bool, err error) {
	f.Close()
	f.Segment = segment.New(f.pool, "/", base)
	return f.Load(mark, f.interval)
}

// listed returns the mark that a listing of the directory would give.
func (f *fixture) listed() segment.Mark {
	size := func(suffix string) int64 {
		data, err := f.disk.ReadFile(path(suffix))
		if err != nil {
			return -1
		}
		return int64(len(data))
	}
	return segment.Mark{
		Base: base, End: f.batches[len(f.batches)-1].NextOffset(), Bytes: size(segment.LogSuffix),
		IndexBytes: size(segment.IndexSuffix), TimeIndexBytes: size(segment.TimeIndexSuffix),
	}
}

func path(suffix string) string { return "/" + segment.FileName(base, suffix) }

func (f *fixture) file(suffix string) []byte {
	data, err := f.disk.ReadFile(path(suffix))
	must(f.t, err)
	return data
}

// alter changes a file in place, or removes it if change returns nil.
func (f *fixture) alter(suffix string, change func([]byte) []byte) {
	data := change(f.file(suffix))
	if data == nil {
		must(f.t, f.disk.RemoveAll(path(suffix)))
		return
	}
	file, err := f.disk.OpenFile(path(suffix), os.O_RDWR|os.O_TRUNC)
	must(f.t, err)
	_, err = file.WriteAt(data, 0)
	must(f.t, err, file.Sync(), file.Close())
}

func flip(at int64) func([]byte) []byte {
	return func(data []byte) []byte {
		data[(at+int64(len(data)))%int64(len(data))] ^= 0x10
		return data
	}
}

func (f *fixture) checkRead(offset, limit int64, maxBytes int, atLeastOne bool) {
	from, size, wantNext := int64(0), 0, offset
	for i, b := range f.batches {
		if b.NextOffset() <= offset {
			continue
		}
		if b.NextOffset() > limit || size+len(b) > maxBytes && (size > 0 || !atLeastOne) {
			break
		}
		if size == 0 {
			from = f.positions[i]
		}
		size, wantNext = size+len(b), b.NextOffset()
	}
	span, next, err := f.Read(offset, limit, maxBytes, atLeastOne)
	defer span.Release()
	got, readErr := span.AppendTo(nil)
	if err != nil || readErr != nil || next != wantNext || !bytes.Equal(got, f.content[from:][:size]) {
		f.t.Fatalf("Read(%d, %d, %d, %v) gives %d bytes up to %d (%v, %v), want %d up to %d",
			offset, limit, maxBytes, atLeastOne, len(got), next, err, readErr, size, wantNext)
	}
}

func (f *fixture) checkFindTime(timestamp, minOffset int64) {
	var want segment.Hit
	for _, r := range f.records {
		if r.Offset >= minOffset && r.Timestamp >= timestamp {
			want = r
			break
		}
	}
	got, found, err := f.FindTime(timestamp, minOffset)
	if err != nil || found != (want.Offset > 0) || found && got != want {
		f.t.Fatalf("FindTime(%d, %d) = %+v, %v, %v; a scan gives %+v", timestamp, minOffset, got, found, err, want)
	}
}

// checkLookups reads from every batch, and looks up the time of each.
func (f *fixture) checkLookups() {
	for _, b := range f.batches {
		f.checkRead(b.BaseOffset(), f.End, 400, true)
		f.checkFindTime(b.MaxTimestamp(), 0)
	}
}

// countReads returns the number of bytes that do asks of the disk.
func (f *fixture) countReads(do func()) (bytes int) {
	f.disk.Intercept(func(op memfs.Op) error {
		if op.Kind == memfs.Read {
			bytes += op.Bytes
		}
		return nil
	})
	defer f.disk.Intercept(nil)
	do()
	return bytes
}

func wantDamage(t *testing.T, err error, name string, position int64) {
	t.Helper()
	if damage, ok := errors.AsType[*segment.CorruptError](err); !ok || damage.Name != name || damage.Position != position {
		t.Fatalf("got %v, want damage to %s at byte %d", err, name, position)
	}
}
