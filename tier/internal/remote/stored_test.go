package remote

import (
	"bytes"
	"context"
	"hash/crc32"
	"io"
	"slices"
	"testing"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
)

// oneObject has the same bytes under every key.
type oneObject struct {
	store.Store
	data []byte
}

func (s oneObject) Get(_ context.Context, _ string, offset, length int64) (io.ReadCloser, error) {
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(s.data), offset, length)), nil
}

// Whatever a block with a sound checksum holds, it is either visited whole or called damaged.
func FuzzStoredBatches(f *testing.F) {
	first, second := record.Build(record.None, nil, record.Record{}), record.Build(record.None, nil, record.Record{})
	second.Assign(4, 0)
	f.Add([]byte(slices.Concat(first, second)))
	f.Add([]byte(slices.Concat(second, first, second)))
	f.Add([]byte(slices.Concat(first, second[:len(second)-1])))
	f.Add([]byte(first))
	f.Fuzz(func(t *testing.T, data []byte) {
		block := segment.Block{Length: int32(len(data)), Checksum: crc32.Checksum(data, segment.Castagnoli)}
		s := Stored{Meta: &segment.Meta{End: 5, Blocks: []segment.Block{block}}, store: oneObject{data: data}}
		var visited []byte
		var next int64
		err := s.Batches(t.Context(), Reading{}, func(b record.Batch) error {
			if b.Verify() != nil || b.BaseOffset() < next {
				t.Fatalf("after offset %d comes %x", next, b)
			}
			visited, next = append(visited, b...), b.NextOffset()
			return nil
		})
		if whole := bytes.Equal(visited, data) && next == 5; whole != (err == nil) || err != nil && !Lost(err) {
			t.Fatalf("%d of %d bytes were visited, with %v", len(visited), len(data), err)
		}
	})
}

func TestASurveySparesTheUnfinishedUploadOfARewrite(t *testing.T) {
	w := NewBucket(Config{}).NewWriter("dir/", 1, idleFence{}, new(manifest.Manifest))
	held, abandoned := manifest.SegmentName(0, 1)+".log", manifest.SegmentName(0, 1)+".log"
	w.desk.held[held] = true
	if err := w.conclude(t.Context(), new(census), []store.Upload{{Key: "dir/" + held}, {Key: "dir/" + abandoned}}); err != nil {
		t.Fatal(err)
	}
	if len(w.condemned) != 1 || !slices.Equal(w.condemned[0].uploads, []store.Upload{{Key: "dir/" + abandoned}}) {
		t.Fatalf("it condemns %+v", w.condemned)
	}
}
