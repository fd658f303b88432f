package tier

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/firn/firn/protocol/record"
)

const testInterval = 4 * time.Second

// unrolled is a tiered log that rolls only when it is told to.
func unrolled() LogConfig {
	cfg := tiered
	cfg.SegmentBytes = 1 << 30
	return cfg
}

func simulateInterval(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	simulate(t, unrolled(), func(t *testing.T, r *rig) {
		r.uploadEvery(testInterval)
		test(t, r)
	})
}

// intervalOf gives half the seeds of a random test an upload interval on its scale of time.
func intervalOf(seed uint64) time.Duration {
	return []time.Duration{0, 20 * latency, deleteDelay, 0}[seed%4]
}

// trickle appends a batch ten times a second, and holds the bucket to the interval.
func (r *rig) trickle(d time.Duration) {
	r.t.Helper()
	const step = 100 * time.Millisecond
	var ends []int64
	for range d / step {
		r.fill(1)
		ends = append(ends, r.end())
		pass(step)
		if due := len(ends) - int(r.interval/step); due >= 0 && r.state(orders).Pointer.End < ends[due] {
			r.t.Fatalf("offset %d is not in the bucket after %v: %+v", ends[due]-1, r.interval, r.log.Status())
		}
	}
}

// bytesFrom returns the size of the batches from offset on.
func (r *rig) bytesFrom(offset int64) (bytes int64) {
	for _, batch := range r.batches {
		if batch.NextOffset() > offset {
			bytes += int64(len(batch))
		}
	}
	return bytes
}

func TestRecordsReachTheBucketWithinTheIntervalWithoutARoll(t *testing.T) {
	simulateInterval(t, func(t *testing.T, r *rig) {
		r.trickle(time.Minute)
		pass(testInterval)
		s := r.log.Status()
		equal(t, "the tiered end", s.TieredEnd, r.end())
		equal(t, "what is on disk", s.Local, Amount{1, r.bytesFrom(0)})
		equal(t, "the bytes uploaded", r.engine.Stats().UploadedBytes, r.bytesFrom(0))
		equal(t, "it evicts the active segment", r.log.Evict(math.MaxInt64), false)

		r.loseDisk()
		r.start()
		settle()
		r.verify()
	})
}

func TestTheIntervalCostsThreePutsAndOneCommitABeatAndNothingWhileIdle(t *testing.T) {
	simulateInterval(t, func(t *testing.T, r *rig) {
		r.trickle(2 * testInterval)
		puts, commits := r.count("put"), r.count("pointer")
		r.trickle(30 * time.Second) // Ten beats, and too few ranges to merge.
		equal(t, "commits", r.count("pointer")-commits, 10)
		equal(t, "PUTs", r.count("put")-puts, 30)

		pass(time.Hour)
		r.inject(func(op, key string) error {
			t.Errorf("an idle log calls %s %s", op, key)
			return nil
		})
		pass(time.Hour)
		equal(t, "it has a timer", r.log.coldTask.timer != nil, false)
		equal(t, "open files", r.engine.Stats().OpenFiles, 0)
		r.inject(nil)
		r.trickle(2 * testInterval)
	})
}

func TestTheIntervalTakesEffectAtOnce(t *testing.T) {
	simulate(t, unrolled(), func(t *testing.T, r *rig) {
		r.fill(3)
		pass(time.Hour)
		equal(t, "the tiered end without an interval", r.offsets().TieredEnd, 0)
		r.uploadEvery(testInterval)
		pass(time.Second)
		equal(t, "the tiered end with one", r.offsets().TieredEnd, 6)

		r.uploadEvery(math.MaxInt64)
		r.fill(1)
		pass(time.Second)
		r.uploadEvery(testInterval)
		pass(testInterval - time.Second)
		equal(t, "the tiered end with a shorter one", r.offsets().TieredEnd, 8)

		r.fill(1)
		r.uploadEvery(0)
		pass(time.Hour)
		equal(t, "the tiered end without it again", r.offsets().TieredEnd, 8)
	})
}

func TestOnlyALeaderThatUploadsSendsRangesAndOnlyOfWhatIsCommitted(t *testing.T) {
	simulateInterval(t, func(t *testing.T, r *rig) {
		follower := r.peer()
		defer follower.kill()
		r.configure(Keep)
		r.replicated(3) // inside the second batch
		r.fill(3)
		follower.catchUp(r)
		settle()
		equal(t, "objects", len(r.keys("/topics/")), 0)
		r.configure(Upload)
		settle()
		equal(t, "the tiered end", r.offsets().TieredEnd, 2)
		r.replicated(6)
		pass(testInterval)
		equal(t, "the tiered end once all is committed", r.offsets().TieredEnd, 6)
	})
}

func TestALongTransactionHoldsBackOnlyWhatFollowsIt(t *testing.T) {
	for _, closed := range []bool{false, true} {
		simulateInterval(t, func(t *testing.T, r *rig) {
			r.fill(2)
			r.append(within(7))
			if r.fill(2); closed {
				r.roll()
			}
			pass(testInterval)
			equal(t, "the tiered end", r.offsets().TieredEnd, 4)
			pass(time.Minute)
			s := r.log.Status()
			equal(t, "the blocker", *s.Blocker, Transaction{7, 4})
			equal(t, "the bytes exposed", s.Exposure.Bytes, r.bytesFrom(4))

			r.mark(record.Marker{ProducerID: 7})
			pass(time.Second) // They are overdue, and wait for no beat.
			equal(t, "the tiered end after the marker", r.offsets().TieredEnd, r.end())
			r.loseDisk()
			r.start()
			settle()
			r.checkStable(0, 1000)
		})
	}
}

func TestASegmentThatIsPartlyUploadedCountsEachByteOnce(t *testing.T) {
	simulateInterval(t, func(t *testing.T, r *rig) {
		r.fill(5)
		pass(testInterval)
		r.inject(storeDown)
		r.append(batchAt(nil, make([]int64, 20)...))
		r.roll()
		settle()
		equal(t, "pending", r.log.Status().Pending, Amount{1, r.bytesFrom(10)})
		equal(t, "it evicts", r.log.Evict(math.MaxInt64), false)

		r.inject(nil)
		r.fill(2)
		settle()
		equal(t, "the bytes uploaded", r.engine.Stats().UploadedBytes, r.bytesFrom(0))
		for _, when := range []string{"before", "after"} {
			layout := r.log.Layout()
			var shown int64
			for _, e := range slices.Concat(layout.Cold, layout.Local) {
				shown += e.Bytes
			}
			equal(t, "what retention is shown "+when+" the eviction", shown, r.bytesFrom(0))
			equal(t, "it evicts", r.log.Evict(math.MaxInt64), when == "before")
		}
		r.verify()
	})
}

func TestTheIntervalDoesNotWaitForASegmentsSync(t *testing.T) {
	simulateInterval(t, func(t *testing.T, r *rig) {
		synced := make(chan struct{})
		defer close(synced)
		r.onLogSync(func() error {
			<-synced
			return nil
		})
		for range 3 {
			r.append(batchAt(&record.Producer{ID: r.end()}, 1))
			r.roll()
		}
		r.fill(1)
		pass(testInterval)
		equal(t, "the tiered end", r.offsets().TieredEnd, r.end())
		r.checkRecordedStates()
	})
}

func TestAPowerCutThatLeavesTheOnlyDiskBehindTheBucketLosesNothingUploaded(t *testing.T) {
	simulateInterval(t, func(t *testing.T, r *rig) {
		r.fill(2)
		r.stop()
		r.start()
		last := batchAt(&record.Producer{ID: 7}, 1)
		r.append(last)
		pass(testInterval)
		r.crash(loseAll)

		r.start()
		_, err := r.log.Append(batchAt(nil, 1), time.Now())
		mentions(t, err, "KAFKA_STORAGE_ERROR")
		settle()
		r.must(r.engine.Err())
		r.verify()
		a, err := r.log.Append(slices.Clone(last), time.Now())
		r.must(err)
		equal(t, "the offset of a batch that is sent again", a.Base, 4)
		r.trickle(2 * testInterval)
		r.verify()
	})
}

func TestARangeOfADeposedLeaderIsNeverListed(t *testing.T) {
	for calls := range 12 {
		simulateInterval(t, func(t *testing.T, old *rig) {
			young := old.peer()
			defer young.kill()
			old.fill(2)
			young.catchUp(old)
			pass(testInterval)
			old.fill(3) // The election is unclean, and these are lost.
			for puts := old.count("put"); old.count("put") == puts; {
				pass(latency)
			}
			pass(time.Duration(calls) * latency)
			young.takeOver(old)
			settle()
			if young.offsets().End > 4 { // The commit came first.
				young.batches = old.batches
			}
			young.append(batchAt(nil, 7, 8, 9))
			old.catchUp(young)
			young.makeCold()
			young.verify()
			old.update(false)
			old.catchUp(young)
			old.verify()
			settle()
			equal(t, "orphans", fmt.Sprint(old.orphans()), "[]")
		})
	}
}

func TestAFollowerThatRestartsKeepsItsLogUnlessItIsASegmentOrACompactionBehind(t *testing.T) {
	for _, c := range []struct {
		bytes, gaps int64
		keeps       bool
	}{{1 << 30, 6, true}, {1<<30 + 1, 0, false}, {100, 7, false}} {
		simulateInterval(t, func(t *testing.T, leader *rig) {
			f := leader.peer()
			defer f.kill()
			leader.fill(3)
			f.catchUp(leader)
			pass(testInterval)
			f.stop()
			leader.fill(3)
			pass(testInterval)
			// The follower is shown a manifest with that size for the range that it lacks, from 6 on.
			m := *leader.log.view().manifest
			m.Entries = slices.Clone(m.Entries)
			m.Entries[1].Bytes, m.Compaction.Gaps = c.bytes, c.gaps
			f.locked(func() { f.objects[f.dirs[orders]+m.Name] = m.Encode() })
			f.must(f.boot())
			pass(time.Second)
			// One that is dropped stays offline, as the manifest does not match its objects.
			if equal(t, "it keeps its log", !f.log.Status().Offline, c.keeps); !c.keeps {
				return
			}
			f.catchUp(leader)
			equal(t, "restarts", f.engine.Stats().Restarts, 0)
			equal(t, "where its disk begins", f.offsets().LocalStart, 0)
		})
	}
}

func TestAReplicaBehindTheBucketBeginsThereIfItIsNewOrElected(t *testing.T) {
	simulateInterval(t, func(t *testing.T, leader *rig) {
		slow := leader.peer()
		defer slow.kill()
		leader.fill(3)
		slow.catchUp(leader)
		slow.stop()
		leader.fill(3)
		pass(testInterval)

		young := leader.peer()
		defer young.kill()
		young.catchUp(leader)
		equal(t, "where a new replica begins", young.offsets().LocalStart, 12)

		slow.must(slow.boot())
		slow.takeOver(leader)
		settle()
		slow.batches = leader.batches
		slow.verify()
	})
}

func TestARangePaysTheUploadLimitOnlyForItsOwnBytes(t *testing.T) {
	simulateInterval(t, func(t *testing.T, r *rig) {
		r.fill(2000)
		pass(testInterval)
		r.engine.SetRates(2000, 0) // twice the trickle
		r.trickle(time.Minute)

		r.engine.SetRates(500, 0)
		before := r.engine.Stats().UploadedBytes
		for range 1000 {
			r.fill(1)
			pass(100 * time.Millisecond)
		}
		if sent := r.engine.Stats().UploadedBytes - before; sent < 25_000 || sent > 100_000 || !r.log.Status().Exposure.Overdue {
			t.Fatalf("%d bytes were sent in 100 s, of %d: %+v", sent, r.bytesFrom(r.end()-2000), r.log.Status())
		}
	})
}

func TestARangeThatTheLimitPutsOffHoldsUpNoDeletion(t *testing.T) {
	simulateInterval(t, func(t *testing.T, r *rig) {
		r.engine.SetRates(1, 0)
		r.fill(10)
		pass(testInterval)
		r.fill(10) // The first range has left the limit in debt for minutes.
		r.deleteBefore(20)
		settle()
		equal(t, "the tiered end", r.offsets().TieredEnd, 20)
		equal(t, "the objects of deleted records", fmt.Sprint(r.keys(".log")), "[]")
	})
}
