package local_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/producer"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

const dir = "/orders-0"

var (
	topicID = [16]byte{0xfb, 0xff, 3, 15: 16}
	quiet   = slog.New(slog.DiscardHandler)
	roomy   = local.Limits{SegmentBytes: 1 << 30, SegmentAge: math.MaxInt64, IndexBytes: 10 << 20, IndexInterval: 100}
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func admit(int64) error { return nil }

func poolOn(fsys vfs.FS) *segment.Pool { return &segment.Pool{FS: fsys, Limit: 4} }

func pathOf(offset int64, suffix string) string {
	return filepath.Join(dir, segment.FileName(offset, suffix))
}

// model is the batches that a log took, in order.
type model []record.Batch

func (m model) end() int64 {
	if len(m) == 0 {
		return 0
	}
	return m[len(m)-1].NextOffset()
}

func (m model) between(start, end int64) model {
	return slices.DeleteFunc(slices.Clone(m), func(b record.Batch) bool { return b.BaseOffset() < start || b.BaseOffset() >= end })
}

// next builds the batch that a producer would send next.
func (m model) next(id int64, records ...record.Record) record.Batch {
	p := &record.Producer{ID: id}
	for _, b := range m {
		if b.ProducerID() == id {
			p.Sequence = b.LastSequence() + 1
		}
	}
	return record.Build(record.None, p, records...)
}

// checkBatches holds what l serves against the same offsets of the model.
func (m model) checkBatches(l *local.Log) error {
	bounds := l.Bounds()
	var got []byte
	for offset := bounds.Start; offset < bounds.End; {
		s, _ := l.Segment(offset)
		span, next, err := s.Read(offset, bounds.End, 250, true)
		if err == nil {
			got, err = span.AppendTo(got)
			span.Release()
		}
		if err != nil || next <= offset {
			return errors.Join(fmt.Errorf("no read at offset %d", offset), err)
		}
		offset = next
	}
	if !bytes.Equal(got, slices.Concat(m.between(bounds.Start, bounds.End)...)) {
		return fmt.Errorf("[%d, %d) is not what was appended", bounds.Start, bounds.End)
	}
	for _, s := range l.Segments(0, math.MaxInt) {
		newest := int64(-1)
		for _, b := range m.between(s.Base, s.End) {
			newest = max(newest, b.MaxTimestamp())
		}
		if s.Newest != newest {
			return fmt.Errorf("the newest timestamp of segment %d is %d, want %d", s.Base, s.Newest, newest)
		}
	}
	return nil
}

// checkState rolls l, and holds its epochs and its producers at every segment's
// end against a replay of the model. The clock must have stood still.
func (m model) checkState(l *local.Log) error {
	if _, err := l.Roll(l.Bounds().Active); err != nil {
		return err
	}
	if err := l.Checkpoint(); err != nil {
		return err
	}
	var epochs epoch.History
	var producers producer.State
	for _, b := range m.between(0, l.Bounds().End) {
		epochs = epochs.Extend(b.LeaderEpoch(), b.BaseOffset())
		producers.Apply(b, time.Now())
		if s, ok := l.Segment(b.BaseOffset()); ok && s.End == b.NextOffset() || b.NextOffset() == l.Bounds().End {
			if got, err := l.Producers(b.NextOffset()); err != nil || !bytes.Equal(got, producers.Snapshot()) {
				return errors.Join(fmt.Errorf("the producer state at offset %d is wrong", b.NextOffset()), err)
			}
		}
	}
	if !slices.Equal(l.Epochs(), epochs) {
		return fmt.Errorf("the epochs are %v, want %v", l.Epochs(), epochs)
	}
	return nil
}

// fixture is an open log on a disk in memory.
type fixture struct {
	*local.Log
	model
	t    *testing.T
	disk *memfs.FS
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, disk: memfs.New()}
	must(t, local.Create(poolOn(f.disk), dir, topicID, local.Origin{}))
	f.open()
	return f
}

func (f *fixture) tryOpen() (err error) {
	f.Log, err = local.Open(poolOn(f.disk), dir, roomy, quiet)
	return err
}

func (f *fixture) open() {
	f.t.Helper()
	must(f.t, f.tryOpen())
}

func (f *fixture) cutPower() {
	f.t.Helper()
	f.disk = f.disk.AfterPowerCut(memfs.LoseAll)
	f.open()
}

// try appends a batch of one record. Producer and epoch change as the log grows.
func (f *fixture) try(timestamp int64, now time.Time) (local.Appended, error) {
	batch := f.next(f.end()%7, record.Record{Timestamp: timestamp, Value: []byte("value")})
	a, err := f.Append(batch, int32(f.end()/4), now, admit)
	if err == nil {
		f.model = append(f.model, batch)
	}
	return a, err
}

func (f *fixture) add(n int) *fixture {
	f.t.Helper()
	for range n {
		_, err := f.try(f.end(), time.Now())
		must(f.t, err)
	}
	return f
}

func (f *fixture) roll() *fixture {
	f.t.Helper()
	if rolled, err := f.Roll(f.Bounds().Active); !rolled {
		f.t.Fatalf("no roll, error %v", err)
	}
	return f
}

// threeSegments returns a log with segments at 0, 5 and 10 that ends at 15.
func threeSegments(t *testing.T) *fixture { return newFixture(t).add(5).roll().add(5).roll().add(5) }

func (f *fixture) check() {
	f.t.Helper()
	if got := f.Bounds().End; got != f.end() {
		f.t.Fatalf("the log ends at %d, want %d", got, f.end())
	}
	must(f.t, f.checkBatches(f.Log), f.checkState(f.Log))
}

// files returns the directory's content by path.
func (f *fixture) files() map[string]string {
	entries, err := f.disk.ReadDir(dir)
	must(f.t, err)
	files := map[string]string{}
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		data, err := f.disk.ReadFile(path)
		must(f.t, err)
		files[path] = string(data)
	}
	return files
}

func (f *fixture) write(path, content string) {
	file, err := f.disk.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	must(f.t, err)
	_, err = file.WriteAt([]byte(content), 0)
	must(f.t, err, file.Close())
}

func (f *fixture) flip(path string, at int) {
	data := []byte(f.files()[path])
	data[at] ^= 1
	f.write(path, string(data))
}

// fail has every operation of a kind on a matching file name return err.
func fail(disk *memfs.FS, kind memfs.Kind, pattern string, err error) {
	disk.Intercept(func(op memfs.Op) error {
		if matches(op, kind, pattern) {
			return err
		}
		return nil
	})
}

func matches(op memfs.Op, kind memfs.Kind, pattern string) bool {
	ok, _ := filepath.Match(pattern, filepath.Base(op.Path))
	return ok && op.Kind == kind
}
