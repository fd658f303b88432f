package tier

import (
	"bytes"
	"context"
	"io"
	"iter"
	"path"
	"runtime"
	"sync"
	"testing"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
)

// longShelf is a store whose every partition has the same objects. It samples the heap as it is read.
type longShelf struct {
	store.Store
	objects    map[string][]byte
	mu         sync.Mutex // held through a sample, so that no garbage is made meanwhile
	gets, peak int64
}

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func (s *longShelf) List(_ context.Context, dir string) iter.Seq2[store.Object, error] {
	return func(yield func(store.Object, error) bool) {
		for name, data := range s.objects {
			if !yield(store.Object{Key: dir + name, Size: int64(len(data))}, nil) {
				return
			}
		}
	}
}

func (s *longShelf) Get(_ context.Context, key string, _, _ int64) (io.ReadCloser, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gets++; s.gets%int64(len(s.objects)/8) == 0 {
		s.peak = max(s.peak, liveHeap())
	}
	return io.NopCloser(bytes.NewReader(s.objects[path.Base(key)])), nil
}

func TestVerifyTakesAGetAndLittleMemoryForEachSegment(t *testing.T) {
	segments, s := int64(seeds(3000, 100_000)), &longShelf{objects: map[string][]byte{}}
	edit := new(manifest.Manifest).Edit(0)
	for offset := range segments {
		var meta segment.Meta
		batch := batchAt(nil, offset)
		batch.Assign(offset, 0)
		meta.Add(batch)
		e := manifest.Entry{Name: manifest.SegmentName(offset, 0), Base: offset, End: offset + 1, Bytes: meta.Bytes()}
		s.objects[e.Log()], s.objects[e.Meta()] = batch, meta.Encode()
		edit.Append(e)
	}
	for _, page := range edit.Pages {
		s.objects[page.Name] = page.Data
	}
	pages := int64(len(edit.Pages))
	edit.Next.Added = nil
	s.objects[edit.Next.Name] = edit.Next.Encode()

	// Each is said to be too large to share the memory with another.
	logs := []StoredLog{{ID: orders, Objects: objectsAtOnce}, {ID: ID{Topic: "other"}, Objects: objectsAtOnce}}
	before, how := liveHeap(), &Verification{}
	verified, err := NewArchiveReader(s, clusterID).Verify(t.Context(), logs, how)
	if err != nil || len(verified[0].Findings) > 0 || verified[0].Orphans.Objects > 0 {
		t.Fatalf("got %+v, %v", verified, err)
	}
	equal(t, "segments", how.Segments.Load(), 2*segments)
	equal(t, "GETs", s.gets, 2*(segments+pages+1))
	used := s.peak - before
	if t.Logf("%d bytes for %d segments", used, segments); used > 250*segments+1<<19 {
		t.Error("that is too much memory")
	}
}
