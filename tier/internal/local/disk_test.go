package local_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/vfs"
)

func openOnDisk(t testing.TB, limits local.Limits) *local.Log {
	pool, dir := poolOn(vfs.OS{}), filepath.Join(t.TempDir(), "orders-0")
	must(t, local.Create(pool, dir, topicID, local.Origin{}))
	l, err := local.Open(pool, dir, limits, quiet)
	must(t, err)
	t.Cleanup(l.Abandon)
	return l
}

func TestALifeOnTheRealDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, Log: openOnDisk(t, tight)}
		f.add(20).Drop(10)
		must(t, f.Checkpoint(), f.add(10).Flush())
		f.Abandon()
		var err error
		f.Log, err = local.Open(poolOn(vfs.OS{}), f.Dir(), tight, quiet)
		must(t, err)
		f.check()

		s, _ := f.Segment(10)
		span, _, err := s.Read(10, 11, 1000, true)
		must(t, err, f.Close())
		defer span.Release()
		source, _ := span.File()
		if _, ok := source.(*os.File); !ok {
			t.Fatalf("a span of a %T cannot go out by sendfile", source)
		}
	})
}

var defaults = local.Limits{SegmentBytes: 64 << 20, SegmentAge: time.Hour, IndexBytes: 10 << 20, IndexInterval: 4096}

func BenchmarkAppend(b *testing.B) {
	for _, size := range []int{1 << 10, 16 << 10, 500 << 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			l, now := openOnDisk(b, defaults), time.Now()
			batch := record.Build(record.None, nil, record.Record{Value: make([]byte, size)})
			b.SetBytes(int64(len(batch)))
			b.ReportAllocs()
			for b.Loop() {
				a, err := l.Append(batch, 0, now, admit)
				if must(b, err); a.Rolled {
					b.StopTimer()
					l.Drop(a.Base)
					must(b, l.Purge())
					b.StartTimer()
				}
			}
		})
	}
}

func BenchmarkRead(b *testing.B) {
	l, batch := openOnDisk(b, defaults), record.Build(record.None, nil, record.Record{Value: make([]byte, 1<<10)})
	const end = 50_000
	for range end {
		_, err := l.Append(batch, 0, time.Now(), admit)
		must(b, err)
	}
	b.ReportAllocs()
	for offset := int64(0); b.Loop(); {
		s, _ := l.Segment(offset)
		span, next, err := s.Read(offset, end, 1<<20, true)
		must(b, err)
		span.Release()
		offset = next % end
	}
}
