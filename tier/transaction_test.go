package tier

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/segment"
)

// within builds a batch of one record for a producer's transaction.
func within(id int64) record.Batch {
	return batchAt(&record.Producer{ID: id, Sequence: -1, Transactional: true}, 1)
}

func (r *rig) mark(m record.Marker) {
	r.t.Helper()
	r.markAt(m, time.Now())
}

func (r *rig) markAt(m record.Marker, now time.Time) {
	r.t.Helper()
	a, err := r.log.AppendMarker(m, r.state(orders).Epoch, now)
	r.must(err)
	batch := m.Batch(now)
	batch.Assign(a.Base, a.Epoch)
	r.batches = append(r.batches, batch)
}

// visible returns the batches, by base offset, that a read_committed consumer should take
// from an offset on, and where it should stop.
func (r *rig) visible(from int64) (offsets []int64, stable int64) {
	stable = r.end()
	outcomes := map[int64]record.Marker{}
	for _, b := range slices.Backward(r.batches) {
		switch outcome, ended := outcomes[b.ProducerID()]; {
		case b.Control():
			outcomes[b.ProducerID()], _ = b.Marker()
		case b.Transactional() && !ended:
			stable, offsets = b.BaseOffset(), nil
		case b.NextOffset() > from && (outcome.Commit || !b.Transactional()):
			offsets = append(offsets, b.BaseOffset())
		}
	}
	slices.Reverse(offsets)
	return offsets, stable
}

// checkStable reads as a read_committed consumer does.
func (r *rig) checkStable(from int64, maxBytes int) {
	r.t.Helper()
	want, stable := r.visible(from)
	var got []int64
	for offset, waits := from, 0; ; waits++ {
		f, err := r.log.ReadStable(offset, maxBytes, true)
		r.must(err)
		data, err := f.Records.AppendTo(nil)
		f.Records.Release()
		r.must(err)
		equal(r.t, "the last stable offset", f.Stable, max(stable, f.Start))
		aborted := map[int64]bool{}
		for b := range segment.Batches(data) {
			for ; len(f.Aborted) > 0 && f.Aborted[0].First < b.NextOffset(); f.Aborted = f.Aborted[1:] {
				aborted[f.Aborted[0].ProducerID] = true
			}
			if offset = b.NextOffset(); b.Control() {
				delete(aborted, b.ProducerID())
			} else if !aborted[b.ProducerID()] {
				got = append(got, b.BaseOffset())
			}
		}
		if equal(r.t, "aborts beyond the records", len(f.Aborted), 0); !f.More || waits > 10_000 {
			break
		}
		pass(latency)
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("from offset %d: got %v, want %v", from, got, want)
	}
}

func (r *rig) loseDisk() { r.crash(func(*memfs.FS) *memfs.FS { return memfs.New() }) }

func TestReadCommittedIsTheSameInBothTiers(t *testing.T) {
	for seed := range uint64(20) {
		simulate(t, tiered, func(t *testing.T, r *rig) {
			t.Log("seed", seed)
			random := rand.New(rand.NewPCG(seed, 3))
			for range 200 {
				switch n := random.IntN(40); {
				case n < 18:
					r.append(within(random.Int64N(4)))
				case n < 20:
					r.fill(1)
				case n < 32:
					r.mark(record.Marker{ProducerID: random.Int64N(4), Commit: n%2 == 0})
				case n < 35:
					settle()
					r.log.Evict(random.Int64N(r.end() + 1))
				case n < 36:
					r.kill()
					r.start()
				case n < 37:
					r.stop()
					r.start()
				default:
					r.checkStable(random.Int64N(r.end()+1), 1+random.IntN(2000))
				}
				if o := r.offsets(); o.TieredEnd > o.Stable {
					t.Fatalf("an open transaction was uploaded: %+v", o)
				}
			}
			for id := range int64(4) {
				r.mark(record.Marker{ProducerID: id})
			}
			r.makeCold()
			r.checkStable(0, 1<<20)
		})
	}
}

func TestATransactionHoldsBackReadersAndUploadsUntilItsMarkerIsCommitted(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(1)
		r.append(within(7))
		r.fill(9)
		settle()
		status := r.log.Status()
		if status.Stable != 2 || status.TieredEnd != 0 || status.Blocker == nil || *status.Blocker != (Transaction{7, 2}) {
			t.Fatalf("got %+v", status)
		}

		r.replicated(r.end())
		r.mark(record.Marker{ProducerID: 7, Commit: true})
		settle()
		equal(t, "the last stable offset before the marker is committed", r.offsets().Stable, 2)
		r.replicated(Alone)
		settle()
		if status = r.log.Status(); status.Stable != r.end() || status.Pending.Segments > 0 || status.Blocker != nil {
			t.Fatalf("got %+v", status)
		}
	})
}

func TestALeaderClosesWhatTheBucketHasClosed(t *testing.T) {
	for _, expired := range []bool{false, true} {
		simulate(t, tiered, func(t *testing.T, r *rig) {
			r.append(within(1))
			r.append(within(2))
			r.roll()
			r.mark(record.Marker{ProducerID: 1, Commit: true})
			r.mark(record.Marker{ProducerID: 2})
			settle()
			equal(t, "the tiered end", r.offsets().TieredEnd, 2)
			if expired { // The manifest then lists no segment.
				_, err := r.log.DeleteBefore(t.Context(), 2)
				r.must(err)
				settle()
				r.crash(func(disk *memfs.FS) *memfs.FS { return disk.AfterPowerCut(memfs.LoseAll) })
			} else {
				r.loseDisk()
			}

			r.start()
			settle()
			var outcomes []string
			for b := range segment.Batches(r.read(2, 1<<20)) {
				m, _ := b.Marker()
				outcomes = append(outcomes, fmt.Sprint(m.ProducerID, m.Commit))
			}
			equal(t, "the markers", fmt.Sprint(outcomes), "[1 true 2 false]")
			r.append(within(2))
			r.mark(record.Marker{ProducerID: 2, Commit: true})
			r.checkStable(r.offsets().Start, 1<<20)
		})
	}
}

func TestALeaderThatOwesMarkersTakesNoAppend(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.append(within(1))
		r.roll()
		r.mark(record.Marker{ProducerID: 1})
		settle()
		r.loseDisk()
		r.must(r.boot())
		settle() // It follows, and so waits for a leader's marker.
		equal(t, "the end", r.offsets().End, 1)

		r.elect()
		_, err := r.log.AppendMarker(record.Marker{ProducerID: 1, Commit: true}, r.state(orders).Epoch, time.Now())
		mentions(t, err, "how its open transactions ended")
		settle()
		r.checkStable(0, 1<<20)
	})
}

func TestAGuardKeepsALateBatchOut(t *testing.T) {
	for name, c := range map[string]struct {
		between func(*rig)
		want    error
	}{
		"nothing":                         {func(*rig) {}, nil},
		"another producer's marker":       {func(r *rig) { r.mark(record.Marker{ProducerID: 2}) }, nil},
		"the marker that began its epoch": {func(r *rig) { r.mark(record.Marker{ProducerID: 1, ProducerEpoch: 4, Bumped: true}) }, nil},
		"its marker":                      {func(r *rig) { r.mark(record.Marker{ProducerID: 1, ProducerEpoch: 4}) }, kerr.InvalidTxnState},
		"its marker, in version 2":        {func(r *rig) { r.mark(record.Marker{ProducerID: 1, ProducerEpoch: 5, Bumped: true}) }, kerr.InvalidProducerEpoch},
		"its marker, long ago": {func(r *rig) {
			r.mark(record.Marker{ProducerID: 1, ProducerEpoch: 4})
			r.log.view().hot.ExpireProducers(time.UnixMilli(math.MaxInt64 / 2))
		}, kerr.InvalidTxnState},
		"an election": {(*rig).elect, kerr.NotLeaderForPartition},
	} {
		simulate(t, tiered, func(t *testing.T, r *rig) {
			p := record.Producer{ID: 1, Epoch: 4, Transactional: true}
			guard, err := r.log.Guard(p, false, time.Now())
			r.must(err)
			equal(t, "the need for a check", guard.Check, true)
			c.between(r)
			if _, err = r.log.AppendGuarded(batchAt(&p, 1), guard, time.Now()); !errors.Is(err, c.want) {
				t.Fatalf("after %s: got %v, want %v", name, err, c.want)
			}
			if guard, _ = r.log.Guard(p, false, time.Now()); c.want == nil && guard.Check {
				t.Fatalf("after %s: an open transaction is checked again", name)
			}
		})
	}
}

func TestABatchCannotOvertakeOneThatFailedItsCheck(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		first, second := record.Producer{ID: 1, Sequence: 5, Transactional: true}, record.Producer{ID: 1, Sequence: 6, Transactional: true}
		_, err := r.log.Guard(first, false, time.Now())
		r.must(err)
		guard, err := r.log.Guard(second, false, time.Now())
		r.must(err)
		if _, err = r.log.AppendGuarded(batchAt(&second, 1), guard, time.Now()); !errors.Is(err, kerr.OutOfOrderSequenceNumber) {
			t.Fatal(err)
		}
	})
}

func TestAFullDiskTakesMarkers(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.append(within(1))
		usage, err := r.disk.Usage(logDirPath)
		r.must(err)
		r.disk.SetCapacity(usage.Total - usage.Free + 1<<15)
		r.log.home.allowance.Store(0)
		_, err = r.log.Append(within(2), time.Now())
		mentions(t, err, "log.dirs.min.free.bytes")
		r.mark(record.Marker{ProducerID: 1})
	})
}
