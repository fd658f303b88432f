package local_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/segment"
)

const markerAge = time.Hour

// committed returns the keys, by offset, that a log of the model shows below its last
// stable offset, and that offset. Each batch has one record.
func (m model) committed() (keys map[int64]string, stable int64) {
	keys, stable = map[int64]string{}, m.end()
	open := map[int64][]int64{}
	for _, b := range m {
		id := b.ProducerID()
		if marker, ok := b.Marker(); ok {
			for _, offset := range open[id] {
				if !marker.Commit {
					delete(keys, offset)
				}
			}
			delete(open, id)
			continue
		}
		_ = b.Entries(func(e record.Entry) error { keys[e.Offset] = string(e.Key); return nil })
		if b.Transactional() {
			open[id] = append(open[id], b.BaseOffset())
		}
	}
	for _, offsets := range open {
		stable = min(stable, offsets[0])
	}
	maps.DeleteFunc(keys, func(offset int64, _ string) bool { return offset >= stable })
	return keys, stable
}

// consume returns the offsets that a read_committed consumer takes from [from, to).
func consume(l *local.Log, from, to int64) (offsets []int64, err error) {
	for from < to {
		s, _ := l.Segment(from)
		span, next, err := s.Read(from, to, 300, true)
		if err != nil || next <= from {
			return offsets, err
		}
		data, err := span.AppendTo(nil)
		if span.Release(); err != nil {
			return nil, err
		}
		aborts := s.Aborts.Overlapping(from, next)
		for b := range segment.Batches(data) {
			// As clients do: an abort lasts from its first offset until a marker is met.
			i := slices.IndexFunc(aborts, func(a segment.Abort) bool { return a.ProducerID == b.ProducerID() && a.First <= b.BaseOffset() })
			if marker, ok := b.Marker(); ok && !marker.Commit && i >= 0 {
				aborts = slices.Delete(aborts, i, i+1)
			} else if !ok && b.Count() > 0 && (i < 0 || !b.Transactional()) {
				offsets = append(offsets, b.BaseOffset())
			}
		}
		from = next
	}
	return offsets, nil
}

// checkTransactions wants every committed record that compaction may not have taken,
// and no other.
func (m model) checkTransactions(l *local.Log) error {
	bounds := l.Bounds()
	keys, stable := m.between(0, bounds.End).committed()
	if got := l.Stable(bounds.End); max(got, bounds.Start) != max(stable, bounds.Start) {
		return fmt.Errorf("the last stable offset is %d, want %d", got, stable)
	}
	got, err := consume(l, bounds.Start, stable)
	latest := map[string]int64{}
	for offset, key := range keys {
		latest[key] = max(latest[key], offset)
	}
	for _, offset := range got {
		if _, ok := keys[offset]; !ok {
			return fmt.Errorf("offset %d shows, and was aborted", offset)
		}
	}
	for offset, key := range keys {
		if offset >= bounds.Start && (offset == latest[key] || offset >= l.Compaction().Gaps) && !slices.Contains(got, offset) {
			return errors.Join(fmt.Errorf("offset %d is hidden, and was committed", offset), err)
		}
	}
	return err
}

// transactions drives a log at random. Before every write it checks what a power cut at
// that moment would leave.
type transactions struct {
	random  *rand.Rand
	disk    *memfs.FS
	log     *local.Log
	model   model
	failure error
}

func (h *transactions) run(seed uint64, steps int) error {
	h.random, h.disk = rand.New(rand.NewPCG(seed, 2)), memfs.New()
	err := local.Create(poolOn(h.disk), dir, topicID, local.Origin{})
	if err == nil {
		err = h.restart(h.disk)
	}
	for ; steps > 0 && err == nil && h.failure == nil; steps-- {
		if err = h.step(); err == nil {
			err = h.model.checkTransactions(h.log)
		}
	}
	return errors.Join(h.failure, err)
}

func (h *transactions) step() (err error) {
	bounds, id := h.log.Bounds(), h.random.Int64N(3)
	switch n := h.random.IntN(50); {
	case n < 22:
		p := &record.Producer{ID: id, Sequence: -1, Transactional: true}
		if n < 3 {
			p = nil
		}
		batch := record.Build(record.None, p, record.Record{Key: fmt.Append(nil, h.random.IntN(4)), Value: []byte{}})
		batch.Assign(bounds.End, 0)
		h.model = append(h.model, batch)
		_, err = h.log.Append(batch, 0, time.Now(), admit)
	case n < 37:
		marker := record.Marker{ProducerID: id, Commit: n%2 == 0}
		h.model = append(h.model, marker.Batch(time.Now()))
		h.model[len(h.model)-1].Assign(bounds.End, 0)
		_, err = h.log.AppendMarker(marker, 0, time.Now())
	case n < 39:
		return h.log.Checkpoint()
	case n < 44:
		return h.compact()
	case n < 45:
		h.log.Drop(bounds.Start + h.random.Int64N(bounds.End-bounds.Start+1)/2)
		return h.log.Purge()
	case n < 47:
		if err = h.log.Close(); err == nil {
			err = h.restart(h.disk.AfterKill())
		}
	case n < 48:
		return h.restart(h.disk.AfterPowerCut(h.random.Uint64()))
	default:
		return h.truncate(max(bounds.Start, h.log.Compaction().Settled(), bounds.End-h.random.Int64N(8)))
	}
	return err
}

func (h *transactions) compact() error {
	if err := h.log.Checkpoint(); err != nil {
		return err
	}
	time.Sleep(markerAge)
	bounds := h.log.Bounds()
	last, _ := h.log.Segment(max(bounds.Start, h.log.Stable(bounds.End)))
	_, err := h.log.Compact(context.Background(), local.Job{
		End: last.Base, Agreed: bounds.End, TombstoneAge: markerAge, MergeSpan: 1 << 62, KeyBytes: 1 << 10,
		Pace: func(context.Context, int) error { return nil }, Reserve: admit,
	})
	return err
}

// truncate leaves alone the markers that compaction has relied on, as they were committed.
func (h *transactions) truncate(offset int64) error {
	if _, stable := h.model.between(0, offset).committed(); offset >= h.log.Bounds().End || stable < h.log.Compaction().Settled() {
		return nil
	}
	cut, err := h.log.Locate(offset)
	if h.log.Revoke(); err == nil {
		err = local.Truncate(poolOn(h.disk), dir, cut)
	}
	return errors.Join(err, h.restart(h.disk))
}

func (h *transactions) restart(disk *memfs.FS) (err error) {
	h.disk = disk
	disk.Intercept(func(op memfs.Op) error {
		if op.Mutates() && h.failure == nil {
			l, err := local.Open(poolOn(disk.AfterPowerCut(h.random.Uint64())), dir, tight, quiet)
			if err == nil {
				err = h.checkCut(l)
			}
			if err != nil {
				h.failure = fmt.Errorf("a power cut before %s %s: %w", op.Kind, op.Path, err)
			}
		}
		return nil
	})
	if h.log, err = local.Open(poolOn(disk), dir, tight, quiet); err != nil {
		return err
	}
	return h.catchUp(h.log)
}

// catchUp has a log that lost its tail copy, as from a leader, the markers that were
// committed before it was compacted. What it has lost beyond those is gone.
func (h *transactions) catchUp(l *local.Log) error {
	err := h.refill(l)
	h.model = h.model.between(0, l.Bounds().End)
	return err
}

func (h *transactions) refill(l *local.Log) error {
	for _, b := range h.model.between(l.Bounds().End, h.model.end()) {
		if _, stable := h.model.between(0, b.BaseOffset()).committed(); stable >= l.Compaction().Settled() {
			break
		}
		if _, err := l.Replicate(b, time.Now()); err != nil {
			return err
		}
	}
	return nil
}

func (h *transactions) checkCut(l *local.Log) error {
	if err := h.refill(l); err != nil {
		return err
	}
	return h.model.checkTransactions(l)
}

func TestTransactionsKeepTheirOutcomesThroughAPowerCutAtEveryWrite(t *testing.T) {
	seeds := uint64(3)
	if os.Getenv("FIRN_TEST_FULL") == "1" {
		seeds = 150
	}
	synctest.Test(t, func(t *testing.T) {
		for seed := range seeds {
			if err := new(transactions).run(seed, 120); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
	})
}

func TestALostOrDamagedAbortIndexIsRebuilt(t *testing.T) {
	path := pathOf(2, segment.AbortIndexSuffix)
	for name, harm := range map[string]func(*fixture){
		"lost":      func(f *fixture) { must(t, f.disk.RemoveAll(path)) },
		"emptied":   func(f *fixture) { f.write(path, "") },
		"a bit off": func(f *fixture) { f.flip(path, 9) },
	} {
		f := newFixture(t).add(1)
		_, err := f.Append(record.Build(record.None, &record.Producer{ID: 9, Transactional: true}, record.Record{}), 0, time.Now(), admit)
		must(t, err)
		_, err = f.roll().AppendMarker(record.Marker{ProducerID: 9}, 0, time.Now())
		f.roll().Drop(2) // Only the snapshot now says where it began.
		must(t, err, f.Close())
		sound := f.files()[path]
		const want = "0000" + "0000000000000009" + "0000000000000001" + "0000000000000002" + "0000000000000003"
		if fmt.Sprintf("%x", sound) != want {
			t.Fatalf("the index is %x", sound)
		}

		harm(f)
		f.open()
		if got := f.Aborts(); !slices.Equal(got, segment.Aborts{{ProducerID: 9, First: 1, Marker: 2, Stable: 3}}) || f.files()[path] != sound {
			t.Errorf("%s: got %+v, and the file %x", name, got, f.files()[path])
		}
	}
}

func TestCompactionLeavesNothingOfOldTransactions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := transactions{random: rand.New(rand.NewPCG(1, 1)), disk: memfs.New()}
		must(t, local.Create(poolOn(h.disk), dir, topicID, local.Origin{}))
		var err error
		h.log, err = local.Open(poolOn(h.disk), dir, tight, quiet)
		must(t, err)
		for i := range 100 {
			_, err := h.log.Append(record.Build(record.None, &record.Producer{Sequence: int32(i), Transactional: true},
				record.Record{Key: []byte("k"), Value: []byte{}}), 0, time.Now(), admit)
			_, markErr := h.log.AppendMarker(record.Marker{Commit: i%2 == 0}, 0, time.Now())
			must(t, err, markErr)
		}
		_, err = h.log.Roll(h.log.Bounds().Active)
		must(t, err, h.compact(), h.compact())

		var left []int64
		for _, s := range h.log.Segments(0, 100) {
			must(t, s.Scan(s.Base, func(b record.Batch) {
				if b.NextOffset() < s.End { // A segment keeps its last batch, to say where it ends.
					left = append(left, b.BaseOffset())
				}
			}))
		}
		// The epoch's first batch, the last committed record and its marker, and the
		// producer's last sequence.
		if !slices.Equal(left, []int64{0, 196, 197, 198}) || len(h.log.Aborts()) > 0 {
			t.Fatalf("the log has batches at %v, and aborts %+v", left, h.log.Aborts())
		}
	})
}
