package cache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"sort"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/pace"
	"github.com/firn/firn/tier/internal/segment"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	defaultBudget = 256 * mib
	maxWait       = 500 * time.Millisecond // a default consumer's
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// rig is a cache on a fake store. It must be made in a synctest bubble.
type rig struct {
	t      tester
	store  *fakeStore
	cache  *Cache
	budget int64
	logs   int
}

// newRig ends each test by checking that Close has left nothing behind.
func newRig(t tester, budget int64, latency time.Duration, rate int64) *rig {
	s := &fakeStore{latency: latency, rate: rate, objects: make(map[string][][]byte)}
	r := &rig{t: t, store: s, cache: New(s, budget, new(pace.Limiter)), budget: budget}
	t.Cleanup(func() {
		c := r.cache
		c.Close()
		if s.running() != 0 || c.claims.Load()+c.limitedClaims.Load() != 0 || len(c.pool.blocks) != 0 || c.pool.held.Load() != 0 ||
			c.pool.arena.memory != nil || c.ahead.held != 0 || len(c.ahead.cursors) != 0 ||
			!c.pool.gate.slots.TryAcquire(maxDownloads) || !c.pool.gate.early.TryAcquire(maxEarly) {
			t.Errorf("Close left %d GETs, %d claims, %d blocks of %d bytes, %d bytes of read-ahead, the mapping or a slot",
				s.running(), c.claims.Load(), len(c.pool.blocks), c.pool.held.Load(), c.ahead.held)
		}
	})
	return r
}

// simulate runs test on a store that takes 30 ms a request and gives 80 MB/s a connection.
func simulate(t *testing.T, budget int64, test func(t *testing.T, r *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t, budget, 30*time.Millisecond, 80e6)) })
}

// batch is a stored batch. Many may share one body.
type batch struct {
	header record.Batch
	body   []byte
}

// coldLog is a log in the bucket, and the model of what it holds.
type coldLog struct {
	rig      *rig
	dir      string
	manifest *manifest.Manifest
	batches  []batch
	reader   *Reader
	own      *Allowance // of whoever reads through this value

	meta   segment.Meta // of the segment being written
	pieces [][]byte

	*bell
}

type bell struct {
	mu    sync.Mutex
	woken chan struct{} // closed and replaced by each wake
}

func (r *rig) newLog() *coldLog {
	r.logs++
	l := &coldLog{rig: r, dir: fmt.Sprint("topic/", r.logs), manifest: &manifest.Manifest{}, bell: &bell{woken: make(chan struct{})}}
	l.reader = r.cache.NewReader(l.dir, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		close(l.woken)
		l.woken = make(chan struct{})
	})
	return l
}

func (l *coldLog) nextWake() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.woken
}

// add appends b at an offset, in a block of its own or in the last one.
func (l *coldLog) add(b record.Batch, offset int64, newBlock bool) {
	b.Assign(offset, int32(offset/100))
	if newBlock && len(l.meta.Blocks) > 0 {
		l.meta.Blocks = append(l.meta.Blocks, segment.Block{Base: offset, Position: l.meta.Bytes(), Newest: -1})
	}
	l.meta.Add(b)
	stored := batch{slices.Clone(b[:record.HeaderSize]), b[record.HeaderSize:]}
	l.batches, l.pieces = append(l.batches, stored), append(l.pieces, stored.header, stored.body)
}

// roll uploads what has been added, as a segment that reaches end.
func (l *coldLog) roll(end int64) {
	e := manifest.Entry{
		Name: manifest.SegmentName(l.manifest.End, 0), Segments: 1,
		Base: l.manifest.End, End: end, Bytes: l.meta.Bytes(), Newest: l.meta.Newest(),
	}
	edit := manifest.Edit{Next: l.manifest}
	edit.Append(e)
	objects := l.rig.store.objects
	objects[path.Join(l.dir, e.Log())] = l.pieces
	objects[path.Join(l.dir, e.Meta())] = [][]byte{l.meta.Encode()}
	for _, page := range edit.Pages {
		objects[path.Join(l.dir, page.Name)] = [][]byte{page.Data}
	}
	l.meta, l.pieces = segment.Meta{}, nil
}

func noise(seed, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(data)
	return data
}

// evenLog has one record and just under batchBytes in each batch, so that an
// offset counts batches. Neighbours differ in every part.
func (r *rig) evenLog(segments, batchesEach, batchBytes int) *coldLog {
	l := r.newLog()
	var kinds [3]record.Batch
	for i := range kinds {
		kinds[i] = record.Build(record.None, nil, record.Record{Value: noise(3*r.logs+i, batchBytes-100)})
	}
	for offset := range segments * batchesEach {
		l.add(kinds[offset%len(kinds)], int64(offset), false)
		if (offset+1)%batchesEach == 0 {
			l.roll(int64(offset + 1))
		}
	}
	return l
}

func (l *coldLog) bytes() int64 { return l.manifest.Entries.Sum().Bytes }

// read makes one Read, checks it against the model and the budget, and returns
// the offset to go on from.
func (l *coldLog) read(offset int64, maxBytes int, atLeastOne bool) (next int64, err error) {
	span, err := l.reader.Read(l.manifest, l.own, offset, maxBytes, atLeastOne)
	defer span.Release()
	if held := l.rig.cache.Stats().Bytes; held > l.rig.budget {
		l.rig.t.Errorf("the cache holds %d bytes, and its budget is %d", held, l.rig.budget)
	}
	if err != nil {
		return offset, err
	}
	want := l.batches[sort.Search(len(l.batches), func(i int) bool { return l.batches[i].header.NextOffset() > offset }):]
	if span.Len() == 0 && len(want) > 0 && (atLeastOne || want[0].header.Size() <= maxBytes) {
		l.rig.t.Errorf("offset %d: got nothing, though a batch fits", offset)
	}
	if span.Len() > maxBytes && (!atLeastOne || span.Len() != want[0].header.Size()) {
		l.rig.t.Errorf("offset %d: got %d bytes, asked for %d", offset, span.Len(), maxBytes)
	}
	next = offset
	for rest := slices.Clone(span.Chunks()); len(rest) > 0; want = want[1:] {
		if len(want) == 0 || !consumePrefix(&rest, want[0].header) || !consumePrefix(&rest, want[0].body) {
			l.rig.t.Errorf("a read at offset %d differs from the log at %d", offset, next)
			return l.manifest.End, nil
		}
		next = want[0].header.NextOffset()
	}
	return next, nil
}

func consumePrefix(pieces *[][]byte, prefix []byte) bool {
	for len(prefix) > 0 && len(*pieces) > 0 {
		first := &(*pieces)[0]
		n := min(len(prefix), len(*first))
		if !bytes.Equal(prefix[:n], (*first)[:n]) {
			return false
		}
		if prefix, *first = prefix[n:], (*first)[n:]; len(*first) == 0 {
			*pieces = (*pieces)[1:]
		}
	}
	return len(prefix) == 0
}

// fetch reads as a long poll does: again at each wake, for up to maxWait.
func (l *coldLog) fetch(offset int64, maxBytes int, atLeastOne bool) (next int64, err error) {
	for deadline := time.After(maxWait); ; {
		woken := l.nextWake()
		if next, err = l.read(offset, maxBytes, atLeastOne); !errors.Is(err, ErrPending) {
			return next, err
		}
		select {
		case <-woken:
		case <-deadline:
			return offset, err
		}
	}
}

// consume fetches [from, to) as a consumer does, a millisecond for each answer
// and maxWait for each fault, and returns the longest that it stood still.
func (l *coldLog) consume(from, to int64, maxBytes int) (longest time.Duration) {
	for offset, moved := from, time.Now(); offset < to; {
		next, err := l.fetch(offset, maxBytes, true)
		if longest = max(longest, time.Since(moved)); longest > 5*time.Minute {
			l.rig.t.Errorf("%s is stuck at offset %d: %v", l.dir, offset, err)
			break
		}
		if next > offset {
			offset, moved = next, time.Now()
		}
		if err == nil || errors.Is(err, ErrPending) {
			time.Sleep(time.Millisecond)
		} else {
			time.Sleep(maxWait)
		}
	}
	return longest
}

func (l *coldLog) consumeAll() (longest time.Duration) { return l.consume(0, l.manifest.End, mib) }

// onBlocks applies f to the GETs of records only.
func onBlocks(f storeFault) storeFault {
	return func(ctx context.Context, g *get) error {
		if g.isBlocks() {
			return f(ctx, g)
		}
		return nil
	}
}

// wantEachRangeOnce fails if any byte of any object was asked for twice.
func (r *rig) wantEachRangeOnce() {
	r.t.Helper()
	byKey := make(map[string][]get)
	for _, g := range r.store.requests() {
		for _, earlier := range byKey[g.key] {
			if g.length < 0 || g.offset < earlier.offset+earlier.length && earlier.offset < g.offset+g.length {
				r.t.Fatalf("%s: %d bytes at %d were asked for after %d at %d", g.key, g.length, g.offset, earlier.length, earlier.offset)
			}
		}
		byKey[g.key] = append(byKey[g.key], g)
	}
}

func megabytesPerSecond(bytes int64, since time.Time) float64 {
	return float64(bytes) / 1e6 / time.Since(since).Seconds()
}
