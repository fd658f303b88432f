package tier

import (
	"context"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/tier/internal/memfs"
)

func TestALeaderForgetsItsReplicasWithItsTerm(t *testing.T) {
	simulate(t, untiered(), func(t *testing.T, r *rig) {
		r.fill(1)
		r.depose()
		r.update(true)
		r.log.SetReplicas(1, Replicas{End: Alone})
		a := r.append(batchAt(nil, 0))
		equal(t, "offsets", r.offsets(), Offsets{Stable: 2, HighWatermark: 2, End: 3, EpochStart: 2, LastEpoch: 2})

		time.AfterFunc(time.Second, func() { r.log.SetReplicas(2, Replicas{End: Alone, TooFew: true}) })
		is(t, "acks=all", r.log.Await(context.Background(), a, true), kerr.NotEnoughReplicasAfterAppend)
		r.must(r.log.Await(context.Background(), a, false))
		r.replicated(3)
		r.must(r.log.Await(context.Background(), a, true))
	})
}

func TestTheHighWatermarkOutlastsARestartAndNotACut(t *testing.T) {
	simulate(t, untiered(), func(t *testing.T, r *rig) {
		restart := func(want int64) {
			t.Helper()
			r.disk = r.disk.AfterPowerCut(memfs.LoseAll)
			r.must(r.boot())
			equal(t, "high watermark", r.offsets().HighWatermark, want)
			r.depose()
			r.update(true)
		}
		r.fill(3)
		r.roll()
		settle()
		r.kill()
		restart(6)
		r.fill(3)
		r.replicated(8)
		r.stop()
		restart(8)
		r.replicated(10) // with no append
		r.stop()
		restart(10)

		synced := counting(r.disk, memfs.Sync, memfs.SyncDir)
		epoch := r.stepDown()
		settle()
		equal(t, "fsyncs for a change of leader", synced.Load(), 0)
		r.must(r.log.Truncate(epoch, -1, 4))
		settle()
		_, err := r.log.Replicate(epoch, placed(4, epoch), 0)
		r.must(err)
		r.stop()
		restart(4)
	})
}

func TestALeaderThatIsBehindOrAtOddsWithTheBucketBeginsAgainFromIt(t *testing.T) {
	for _, own := range []int{0, 30} {
		simulatePair(t, tiered, func(t *testing.T, leader, f *rig) {
			leader.fill(2)
			f.catchUp(leader)
			f.configure(Keep)
			f.takeOver(leader)
			f.fill(own)
			leader.takeOver(f)
			leader.fill(10)
			leader.makeCold()

			f.inject(storeDown)
			f.takeOver(leader)
			_, err := f.log.Append(batchAt(nil, 0), time.Now())
			is(t, "an append before the restore", err, kerr.KafkaStorageError)
			f.inject(nil)
			settle()
			f.batches = slices.Clone(leader.batches)
			f.fill(1)
			f.verify()
			equal(t, "a warning", f.warnedOf("are lost"), true)
		})
	}
}

func TestANewLeaderUploadsFromTheMiddleOfItsSegmentAndCountsNothingTwice(t *testing.T) {
	simulatePair(t, tiered, func(t *testing.T, leader, f *rig) {
		f.cfg.SegmentBytes = 700
		f.log.Configure(f.cfg)
		for range 8 {
			leader.fill(7)
			f.catchUp(leader)
			settle()
			f.takeOver(leader)
			settle()
			leader, f = f, leader

			size := int64(len(leader.batches[0]))
			s := leader.log.Status()
			equal(t, "bytes in the bucket", s.Remote.Bytes, s.TieredEnd/2*size)
			leader.log.Evict(s.End - 16)
			var total int64
			layout := leader.log.Layout()
			for _, e := range slices.Concat(layout.Cold, layout.Local) {
				total += e.Bytes
			}
			if whole := s.End / 2 * size; total > whole || total < whole-700 {
				t.Fatalf("retention counts %d bytes of %d", total, whole)
			}
		}
		leader.makeCold()
		leader.verify()
	})
}

func TestAPauseWithinAnEpochSettlesTheCommitThatItCutShort(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.inject(failing("pointer", "", errLost))
		r.fill(7)
		pass(time.Second)
		uploads, unaware := len(r.keys(".log")), State{Epoch: 1}
		r.log.Update(unaware)
		pass(time.Second)
		r.inject(nil)
		unaware.Leader = true
		r.log.Update(unaware)
		r.replicated(Alone)
		settle()
		equal(t, "tiered end", r.offsets().TieredEnd, 12)
		equal(t, "uploads", r.engine.Stats().UploadedSegments, int64(max(2, uploads)))
		equal(t, "orphans", len(r.orphans()), 0)
	})
}

func TestALeaderThatWasRefusedStopsUploading(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.depose()
		r.fill(4)
		settle()
		equal(t, "uploads", len(r.keys(".log")), 1)
	})
}

// evicting has a leader and a follower evict up to two offsets, of 40.
func evicting(leader, f *rig, byLeader, byFollower int64) {
	leader.fill(20)
	f.catchUp(leader)
	settle()
	f.update(false)
	settle()
	leader.log.Evict(byLeader)
	f.log.Evict(byFollower)
}

func TestDiscardWaitsForEveryReplicaAndKeepsWhatAllOfThemHold(t *testing.T) {
	simulatePair(t, tiered, func(t *testing.T, leader, f *rig) {
		evicting(leader, f, 6, 18)
		leader.log.SetReplicas(1, Replicas{End: 40, LocalStart: f.tail().LocalStart})
		leader.configure(Discard)
		settle()
		equal(t, "log start and tiered end", [2]int64{leader.offsets().Start, leader.offsets().TieredEnd}, [2]int64{0, 36})

		f.configure(Discard)
		leader.log.SetReplicas(1, Replicas{End: 40, LocalStart: f.tail().LocalStart})
		// The follower has promised, and keeps to that if the setting changes back.
		f.configure(Upload)
		settle()
		equal(t, "evicted", f.log.Evict(math.MaxInt64), false)
		equal(t, "log start", leader.offsets().Start, 18)
		equal(t, "segments in the bucket", len(leader.keys(".log")), 0)
		f.update(false)
		f.verify()
	})
}

func TestReplicasThatMissedADiscardCopyFromTheLogStart(t *testing.T) {
	simulatePair(t, tiered, func(t *testing.T, leader, f *rig) {
		evicting(leader, f, 6, 18)
		leader.configure(Discard)
		settle()
		f.update(false)
		settle()
		_, err := f.log.Tail()
		is(t, "the tail", err, ErrDamaged)
		f.must(f.log.Restart(1))

		fresh := leader.peer()
		defer fresh.kill()
		for _, r := range []*rig{f, fresh} {
			r.catchUp(leader)
			equal(t, "local start", r.offsets().LocalStart, 6)
			r.verify()
		}
	})
}
