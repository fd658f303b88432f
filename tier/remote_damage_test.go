package tier

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
)

// An exhibit is an object of a log with a segment for each of its batches.
type exhibit struct {
	// key returns its key in such a log, and other that of another of its kind.
	key, other func(*rig) string
	// Without it, offsets in [from, to) cannot be read.
	from, to int64
	batches  int
}

func nth(part string, n int) func(*rig) string { return func(r *rig) string { return r.keys(part)[n] } }

func committedManifest(r *rig) string { return r.dirs[orders] + r.state(orders).Pointer.Manifest }

var exhibits = map[string]exhibit{
	"log":      {nth(".log", 2), nth(".log", 3), 4, 6, 6},
	"meta":     {nth(".meta", 2), nth(".meta", 3), 4, 6, 6},
	"manifest": {committedManifest, nth("/generation/", 0), 0, 12, 6},
	"page":     {nth("/page.", 0), committedManifest, 128, 256, 200},
}

// mould fills a log and makes it cold. Logs of one size differ only in their producer.
func (r *rig) mould(producer int64, batches int) {
	for range batches {
		r.append(batchAt(&record.Producer{ID: producer, Sequence: int32(r.end())}, r.end(), r.end()+1))
	}
	r.makeCold()
}

func (c *cloud) object(key string) (data []byte) {
	c.locked(func() { data = c.objects[key] })
	return data
}

// overwrite removes the object if data is nil.
func (c *cloud) overwrite(key string, data []byte) {
	c.locked(func() {
		if c.objects[key] = data; data == nil {
			delete(c.objects, key)
		}
	})
}

// twinOf returns what key picks in another log, with the same offsets, sizes and timestamps.
func twinOf(t *testing.T, batches int, key func(*rig) string) (data []byte) {
	simulate(t, segmentPerBatch(), func(_ *testing.T, r *rig) {
		r.mould(2, batches)
		data = r.object(key(r))
	})
	return data
}

// spoilings returns what may be found in place of an object.
func spoilings(sound, other, twin []byte, samples int) map[string][]byte {
	spoilt := map[string][]byte{"absent": nil, "empty": {}, "another object": other, "another log's": twin}
	random := rand.New(rand.NewPCG(1, 2))
	for _, at := range random.Perm(len(sound))[:min(samples, len(sound))] {
		flipped := slices.Clone(sound)
		flipped[at] ^= 1 << random.IntN(5) // The next would change only the case of a name in JSON.
		spoilt[fmt.Sprint("flipped at ", at)], spoilt[fmt.Sprint("cut at ", at)] = flipped, sound[:at]
	}
	return spoilt
}

// await reads from offset, and reports whether records come.
func (r *rig) await(offset int64, patience time.Duration) bool {
	r.t.Helper()
	for began := time.Now(); time.Since(began) < patience; pass(25 * latency) {
		if r.check(offset, 1000) > offset {
			return true
		}
	}
	return false
}

func TestADamagedObjectIsReportedAndNeverServed(t *testing.T) {
	for kind, e := range exhibits {
		t.Run(kind, func(t *testing.T) {
			twin := twinOf(t, e.batches, e.key)
			simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
				r.mould(1, e.batches)
				r.configure(Keep)
				r.fill(2)
				key := e.key(r)
				sound := r.object(key)
				for how, spoilt := range spoilings(sound, r.object(e.other(r)), twin, int(seeds(3, 1000))) {
					r.stop()
					r.overwrite(key, spoilt)
					r.start()
					r.expectHole(how, e, path.Base(key))

					r.overwrite(key, sound)
					equal(t, how+": reads resume", r.await(e.from, 3*longestPause) && r.await(e.to-1, time.Second), true)
					settle()
					equal(t, how+": the fault", r.log.Status().Err, nil)
				}
				r.verify()
			})
		})
	}
}

// expectHole checks that the log serves all but what an exhibit stands for, and names it.
func (r *rig) expectHole(how string, e exhibit, name string) {
	r.t.Helper()
	for _, offset := range []int64{e.from, e.to - 1} {
		equal(r.t, how+": its records come", r.await(offset, time.Second/2), false)
	}
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
	defer cancel()
	if hit, _, err := r.log.FindTime(ctx, e.from); err == nil {
		r.t.Fatalf("%s: a lookup finds %+v", how, hit)
	}
	for _, offset := range []int64{0, e.to, r.end() - 1} {
		if offset < e.from || offset >= e.to {
			equal(r.t, fmt.Sprintf("%s: offset %d comes", how, offset), r.await(offset, time.Second), true)
		}
	}
	if err := r.log.Status().Err; how != "absent" || !strings.Contains(fmt.Sprint(err), "the bucket lacks objects") {
		mentions(r.t, err, name)
	}
}

func TestNothingIsEvictedOnAManifestThatCannotBeRead(t *testing.T) {
	twin := twinOf(t, 6, committedManifest)
	simulatePair(t, segmentPerBatch(), func(t *testing.T, leader, f *rig) {
		leader.fill(6)
		f.catchUp(leader)
		settle()
		key := committedManifest(leader)
		sound := leader.object(key)
		for how, spoilt := range spoilings(sound, leader.object(leader.keys(".meta")[0]), twin, int(seeds(2, 100))) {
			leader.overwrite(key, spoilt)
			for _, r := range []*rig{leader, f} {
				r.stop()
				r.must(r.boot())
			}
			leader.takeOver(f)
			settle()
			equal(t, how+": anything is evicted", leader.log.Evict(math.MaxInt64) || f.log.Evict(math.MaxInt64), false)
			leader.verify()
		}
		leader.overwrite(key, sound)
		settle()
		equal(t, "both evict once it is put right", leader.log.Evict(math.MaxInt64) && f.log.Evict(math.MaxInt64), true)
		leader.verify()
	})
}

// A replica that began with other producers would take repeats, and refuse what is next.
func TestALogDoesNotBeginAgainFromADamagedIndex(t *testing.T) {
	last := nth(".meta", 5)
	twin := twinOf(t, 6, last)
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.mould(1, 6)
		key, repeat := last(r), r.batches[5]
		sound := r.object(key)
		for how, spoilt := range spoilings(sound, r.object(r.keys(".meta")[4]), twin, int(seeds(2, 100))) {
			r.loseDisk()
			r.overwrite(key, spoilt)
			r.start()
			settle()
			_, err := r.log.Append(slices.Clone(repeat), time.Now())
			is(t, how+": an append", err, kerr.KafkaStorageError)
			mentions(t, r.log.Status().Err, path.Base(key))

			r.overwrite(key, sound)
			settle()
			a, err := r.log.Append(slices.Clone(repeat), time.Now())
			r.must(err)
			equal(t, how+": the offset of a repeated batch", a.Base, repeat.BaseOffset())
		}
	})
}

// The cloud fails the test if an object that is listed is deleted.
func TestAnotherLogsPageIsNeitherSweptByNorCommitted(t *testing.T) {
	e := exhibits["page"]
	twin := twinOf(t, e.batches, e.key)
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.mould(1, e.batches)
		key := e.key(r)
		sound, segments := r.object(key), len(r.keys(".log"))
		r.stop()
		r.overwrite(key, twin)
		r.locked(func() { r.lost[key] = true })
		// An orphan in its range has the survey open the page, and so does the new log start.
		r.overwrite(path.Dir(key)+"/00000000000000000130.0-0123456789abcdef.log", []byte("x"))
		r.start()
		r.deleteBefore(e.from + 2)
		equal(t, "segments", len(r.keys(".log")), segments+1)

		r.overwrite(key, sound)
		r.verify()
	})
}
