package tier

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/producer"
	"github.com/firn/firn/tier/internal/segment"
)

// recorded returns the index of every segment that the bucket lists.
func (r *rig) recorded() (metas []*segment.Meta) {
	for _, key := range r.keys(".meta") {
		r.locked(func() {
			if r.listed[key] {
				meta, err := segment.DecodeMeta(key, r.objects[key])
				r.must(err)
				metas = append(metas, meta)
			}
		})
	}
	return metas
}

// checkRecordedStates holds the producers and aborts of each of those against a replay
// of all that was appended.
func (r *rig) checkRecordedStates() {
	r.t.Helper()
	say := func(s *producer.State) string {
		all := s.Describe()
		for i := range all {
			all[i].LastTimestamp = 0 // A snapshot has the broker's clock there.
		}
		return fmt.Sprintf("%+v", all)
	}
	for _, meta := range r.recorded() {
		var state producer.State
		var want string
		var aborts, listed []producer.Transaction
		for _, batch := range r.batches {
			if outcome, _ := state.Apply(batch, time.Now()); outcome.Aborted && outcome.First < meta.End && batch.BaseOffset() >= meta.Base {
				aborts = append(aborts, outcome.Transaction)
			}
			if batch.NextOffset() == meta.End {
				want = say(&state)
			}
		}
		got, err := producer.Restore(meta.Producers)
		r.must(err)
		equal(r.t, fmt.Sprint("the producers at ", meta.End), say(&got), want)
		for _, a := range meta.Aborts {
			listed = append(listed, producer.Transaction{ProducerID: a.ProducerID, First: a.First})
		}
		equal(r.t, fmt.Sprint("the aborts of the segment at ", meta.Base), fmt.Sprint(listed), fmt.Sprint(aborts))
	}
}

// The high watermark and the open transactions trail the log's end, so that the log
// itself never has the state that is wanted.
func TestARangeRecordsTheStateAtItsEnd(t *testing.T) {
	for seed := range seeds(12, 500) {
		simulateInterval(t, func(t *testing.T, r *rig) {
			t.Log("seed", seed)
			random, sequences, acked := rand.New(rand.NewPCG(seed, 4)), map[int64]int32{}, int64(0)
			for range 250 {
				switch n, id := random.IntN(100), random.Int64N(5); {
				case n < 40:
					r.append(batchAt(&record.Producer{ID: id, Sequence: sequences[id], Transactional: id < 3}, 1, 2))
					sequences[id] += 2
				case n < 62:
					r.mark(record.Marker{ProducerID: id % 3, Commit: n%2 == 0})
				case n < 75 && len(r.batches) > 0:
					acked = max(acked, r.batches[max(0, len(r.batches)-1-random.IntN(5))].NextOffset())
				case n < 77:
					r.roll()
				case n < 79:
					r.depose()
				case n < 80:
					r.kill()
					r.must(r.boot())
					r.depose()
				case n < 83:
					r.weather(random)
				case n < 85:
					_, _ = r.log.DeleteBefore(t.Context(), random.Int64N(1+r.offsets().HighWatermark))
				default:
					pass(time.Duration(random.Int64N(int64(testInterval))))
					r.checkRecordedStates()
				}
				r.update(true)
				r.replicated(acked)
			}
			r.inject(nil)
			for id := range int64(3) {
				r.mark(record.Marker{ProducerID: id})
			}
			r.mirror()
			settle()
			equal(t, "the tiered end", r.offsets().TieredEnd, r.end())
			r.checkRecordedStates()
		})
	}
}

// countReads sums the bytes that are read from the log's segments.
func (r *rig) countReads() *atomic.Int64 {
	var bytes atomic.Int64
	r.disk.Intercept(func(op memfs.Op) error {
		if op.Kind == memfs.Read && strings.HasSuffix(op.Path, segment.LogSuffix) {
			bytes.Add(int64(op.Bytes))
		}
		return nil
	})
	return &bytes
}

func TestARangeNeverRereadsItsSegment(t *testing.T) {
	for name, before := range map[string]func(*rig){
		"the next range":              func(*rig) {},
		"a new leader":                (*rig).elect,
		"a log start past the bucket": func(r *rig) { r.deleteBefore(r.end() - 4) },
		"a store that refuses": func(r *rig) {
			r.inject(failing("put", ".log", errDown))
			r.fill(1)
			pass(time.Minute)
			r.inject(nil)
			settle()
		},
	} {
		simulateInterval(t, func(t *testing.T, r *rig) {
			r.append(batchAt(&record.Producer{ID: 7}, 1))
			r.fill(5000)
			pass(testInterval)
			r.replicated(r.end() + 2)
			r.fill(3) // The last stay uncommitted, so that a deletion does not roll.
			read := r.countReads()
			before(r)
			r.mirror()
			r.fill(1)
			pass(testInterval)
			equal(t, "the tiered end", r.offsets().TieredEnd, r.end())
			if read.Load() > r.bytesFrom(0)/10 {
				t.Fatalf("%s: %d bytes were read, of a segment of %d", name, read.Load(), r.bytesFrom(0))
			}
			r.checkRecordedStates()
		})
	}
}

func TestANewLeaderReadsItsSegmentIfTheBucketHasLostTheState(t *testing.T) {
	simulateInterval(t, func(t *testing.T, r *rig) {
		r.append(batchAt(&record.Producer{ID: 7}, 1))
		pass(testInterval)
		key := r.keys(".meta")[0]
		r.inject(failing("get", ".meta", errDown))
		r.elect()
		r.fill(1)
		settle()
		equal(t, "the tiered end while the store fails", r.offsets().TieredEnd, 1)

		r.locked(func() {
			r.lost[key] = true
			delete(r.objects, key)
		})
		r.inject(nil)
		settle()
		equal(t, "the tiered end", r.offsets().TieredEnd, r.end())
		r.checkRecordedStates()
	})
}

func TestTheStateOfRangesForgetsSilentProducers(t *testing.T) {
	simulateInterval(t, func(t *testing.T, r *rig) {
		r.engine.SetProducerExpiry(time.Minute)
		for id := range int64(3) {
			r.append(batchAt(&record.Producer{ID: id}, 1))
			pass(40 * time.Second)
		}
		metas := r.recorded()
		state, err := producer.Restore(metas[len(metas)-1].Producers)
		r.must(err)
		equal(t, "producers", len(state.Describe()), 2)
	})
}

func TestADamagedRangeIsNotUploadedUntilItIsDeleted(t *testing.T) {
	simulateInterval(t, func(t *testing.T, r *rig) {
		r.fill(2)
		r.roll()
		r.fill(3)
		r.poke(segment.FileName(4, segment.LogSuffix), int64(len(r.batches[2]))-1, math.MaxUint8)
		settle()
		equal(t, "the tiered end", r.offsets().TieredEnd, 4)
		equal(t, "it is damaged", r.log.Damaged(), true)

		r.deleteBefore(6)
		settle()
		equal(t, "the tiered end", r.offsets().TieredEnd, r.end())
		r.must(r.log.Status().Err)
	})
}

func TestARangeAmongGapsEndsWhereItsLastBatchDoes(t *testing.T) {
	simulatePair(t, compacted, func(t *testing.T, leader, f *rig) {
		leader.put("abbbc")
		leader.compact()
		f.catchUp(leader)
		s, _ := f.log.view().hot.Segment(0)
		for offset := range s.End {
			part, err := s.Before(offset)
			f.must(err)
			ends := []int64{0}
			f.must(part.Scan(0, func(batch record.Batch) { ends = append(ends, batch.NextOffset()) }))
			equal(t, fmt.Sprint("the end of the part before ", offset), part.End, slices.Max(ends))
		}
	})
}
