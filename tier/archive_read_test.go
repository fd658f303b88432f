package tier

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
)

var everything = ArchiveRead{To: math.MaxInt64}

// readArchive returns the base offsets of what a read visits, each of which must be as it was appended.
func (r *rig) readArchive(l ArchivedLog, what ArchiveRead) (offsets []int64, err error) {
	err = r.outsider().Read(r.t.Context(), l, what, func(batch record.Batch) error {
		if !slices.ContainsFunc(r.batches, func(b record.Batch) bool { return bytes.Equal(b, batch) }) {
			r.t.Errorf("the batch at %d was never appended", batch.BaseOffset())
		}
		offsets = append(offsets, batch.BaseOffset())
		return nil
	})
	return offsets, err
}

// appendedIn returns the base offsets of the batches of records that have any in [from, to).
func (r *rig) appendedIn(from, to int64) (offsets []int64) {
	for _, b := range r.batches {
		if !b.Control() && max(from, b.BaseOffset()) < min(to, b.NextOffset()) {
			offsets = append(offsets, b.BaseOffset())
		}
	}
	return offsets
}

func TestTheArchiveReadsAsAScanOfWhatWasAppended(t *testing.T) {
	for seed := range uint64(8) {
		simulate(t, tiered, func(t *testing.T, r *rig) {
			t.Log("seed", seed)
			random := rand.New(rand.NewPCG(seed, 11))
			for range 100 + 700*(seed/7) { // The last has pages.
				switch n := random.IntN(10); {
				case n < 3:
					r.append(within(random.Int64N(3)))
				case n < 6:
					r.mark(record.Marker{ProducerID: random.Int64N(3), Commit: random.IntN(2) == 0})
				default:
					r.append(batchAt(nil, r.end()+random.Int64N(30), r.end()+random.Int64N(30), r.end()))
				}
			}
			r.roll()
			for id := range int64(3) { // These stay on disk.
				r.mark(record.Marker{ProducerID: id, Commit: id == 1})
			}
			r.deleteBefore(random.Int64N(20))
			settle()
			r.stop()

			l := r.archived()
			committed, _ := r.visible(0)
			for range 40 {
				what := ArchiveRead{From: random.Int64N(r.end()), To: random.Int64N(2 * r.end()), Aborted: random.IntN(2) == 0}
				want := slices.DeleteFunc(r.appendedIn(max(what.From, l.Start), min(what.To, l.End)), func(offset int64) bool {
					return !what.Aborted && !slices.Contains(committed, offset)
				})
				if got, err := r.readArchive(l, what); err != nil || !slices.Equal(got, want) {
					t.Fatalf("%+v of [%d, %d) gives %v, %v, want %v", what, l.Start, l.End, got, err, want)
				}
				r.checkArchivedTime(l, random.Int64N(r.end()+30))
			}
			r.checkArchivedTime(l, math.MaxInt64)
		})
	}
}

func (r *rig) checkArchivedTime(l ArchivedLog, timestamp int64) {
	r.t.Helper()
	want := fmt.Sprint(l.End, -1)
	for _, b := range r.batches {
		if offset, found, ok, _ := b.FindTime(timestamp, l.Start); ok && offset < l.End {
			want = fmt.Sprint(offset, found)
			break
		}
	}
	offset, found, err := r.outsider().FindTime(r.t.Context(), l, timestamp)
	r.must(err)
	equal(r.t, fmt.Sprint("the first record since ", timestamp), fmt.Sprint(offset, found), want)
}

func TestTheArchiveSeeksInOneBlockAndReadsAheadWithinABound(t *testing.T) {
	large := tiered
	large.SegmentBytes = 3 * segment.BlockBytes
	simulate(t, large, func(t *testing.T, r *rig) {
		const batches = 60 // Each is a block, and five are a segment.
		for i := range int64(batches) {
			r.append(record.Build(record.None, nil, record.Record{Timestamp: i, Value: make([]byte, segment.BlockBytes*55/100)}))
		}
		r.makeCold()
		r.stop()
		l, downloads := r.archived(), 0
		r.inject(func(_, key string) error {
			if strings.HasSuffix(key, ".log") {
				downloads++
			}
			return nil
		})
		offset, _, err := r.outsider().FindTime(t.Context(), l, 37)
		r.must(err)
		equal(t, "the offset and the downloads of a lookup", fmt.Sprint(offset, downloads), "37 1")

		began := time.Now()
		got, err := r.readArchive(l, everything)
		r.must(err)
		equal(t, "the batches", len(got), batches)
		if trips := time.Since(began) / (2 * latency); int(trips) > l.Segments {
			t.Errorf("%d segments, of two objects each, took the time of %d calls", l.Segments, trips)
		}

		downloads = 0
		r.must(r.outsider().Read(t.Context(), l, everything, func(batch record.Batch) error {
			pass(time.Second)
			if windows := 1 + int(batch.BaseOffset()+5)/5; downloads > windows+8 {
				t.Errorf("at offset %d there have been %d downloads", batch.BaseOffset(), downloads)
			}
			return nil
		}))
	})
}

func TestAReadOfTheArchiveStopsAtAFaultAndNamesItsOffsets(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(30)
		r.makeCold()
		r.stop()
		sound, l := r.bucketNow(), r.archived()
		e := l.manifest.Entries[4]
		for _, name := range e.Objects() {
			key := l.dir + name
			flipped := slices.Clone(sound[key])
			flipped[len(flipped)-9] ^= 4
			for how, spoil := range map[string]func(){
				"flipped":   func() { r.objects[key] = flipped },
				"truncated": func() { r.objects[key] = sound[key][:len(flipped)-1] },
				"missing":   func() { delete(r.objects, key) },
				"refused":   func() { r.fault = failing("get", key, fmt.Errorf("get %s: %w", key, errDown)) },
			} {
				r.locked(func() {
					r.objects, r.fault = maps.Clone(sound), nil
					spoil()
				})
				got, err := r.readArchive(l, everything)
				mentions(t, err, fmt.Sprintf("offsets %d to %d", e.Base, e.End-1))
				mentions(t, err, name)
				equal(t, "what comes before a "+how+" "+name, fmt.Sprint(got), fmt.Sprint(r.appendedIn(0, e.Base)))
				got, err = r.readArchive(l, ArchiveRead{From: e.End, To: l.End})
				r.must(err)
				equal(t, "what follows it", fmt.Sprint(got), fmt.Sprint(r.appendedIn(e.End, l.End)))
			}
		}
	})
}

func TestAReadOfTheArchiveFollowsReplacedSegmentsAndNeverSkipsDeletedOnes(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(60)
		r.makeCold()
		before, l := r.bucketNow(), r.archived()
		r.deleteBefore(100)
		settle()
		r.stop()
		deleted := r.bucketNow()

		// Each segment takes another name, as when it is rewritten.
		m := *l.manifest
		m.Entries, m.Added = slices.Clone(m.Entries), nil
		r.locked(func() {
			r.objects = map[string][]byte{}
			for i, old := range l.manifest.Entries {
				m.Entries[i].Name = manifest.SegmentName(old.Base, 2)
				r.objects[l.dir+m.Entries[i].Log()], r.objects[l.dir+m.Entries[i].Meta()] = before[l.dir+old.Log()], before[l.dir+old.Meta()]
			}
		})
		r.shelve(2, m.Sequence+1, m)
		replaced, all := r.bucketNow(), r.appendedIn(0, l.End)

		refusals := 0
		for n, swapped := 1, func() bool { return true }; swapped(); n++ {
			r.swapBucketAt(n, before, deleted)
			got, err := r.readArchive(l, everything)
			if !slices.Equal(got, all[:len(got)]) || (err == nil) != (len(got) == len(all)) {
				t.Fatalf("with records deleted at call %d, a read gives %v and %v", n, got, err)
			}
			if err != nil {
				refusals++
				mentions(t, err, fmt.Sprintf("offset %d was deleted", all[len(got)]))
			}
			swapped = r.swapBucketAt(n, before, replaced)
			if got, err = r.readArchive(l, everything); err != nil || !slices.Equal(got, all) {
				t.Fatalf("with the segments replaced at call %d, a read gives %v and %v", n, got, err)
			}
		}
		equal(t, "a deletion was met", refusals > 0, true)

		stop := errors.New("enough")
		equal(t, "the visitor's error", r.outsider().Read(t.Context(), l, everything, func(record.Batch) error { return stop }), stop)
	})
}
