package tier

import (
	"context"
	"math"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/memfs"
)

// untiered is one large segment that stays on disk.
func untiered() LogConfig {
	cfg := tiered
	cfg.SegmentBytes, cfg.Tiering = 1<<30, Keep
	return cfg
}

// placed builds a batch of two records as a leader would send it.
func placed(base int64, epoch int32) record.Batch {
	batch := batchAt(nil, base, base+1)
	batch.Assign(base, epoch)
	return batch
}

// counting counts the operations of one kind on a disk from now on.
func counting(disk *memfs.FS, kinds ...memfs.Kind) *atomic.Int32 {
	n := new(atomic.Int32)
	disk.Intercept(func(op memfs.Op) error {
		if slices.Contains(kinds, op.Kind) {
			n.Add(1)
		}
		return nil
	})
	return n
}

func TestAFollowerTakesOnlySoundBatchesOfItsLeader(t *testing.T) {
	flipped := placed(2, 1)
	flipped[len(flipped)-1] ^= 1
	for name, c := range map[string]struct {
		second record.Batch
		err    error
	}{
		"a partial batch":  {placed(2, 1)[:70], nil},
		"a partial header": {placed(2, 1)[:20], nil},
		"a later epoch":    {placed(2, 2), nil},
		"a flipped bit":    {flipped, kerr.CorruptMessage},
		"zeros":            {make([]byte, 100), kerr.CorruptMessage},
		"a skipped offset": {placed(3, 1), kerr.CorruptMessage},
		"an earlier epoch": {placed(2, 0), kerr.CorruptMessage},
	} {
		simulatePair(t, untiered(), func(t *testing.T, _, f *rig) {
			_, err := f.log.Replicate(1, slices.Concat(placed(0, 1), c.second), 0)
			is(t, name, err, c.err)
			equal(t, name, f.tail(), Tail{End: 2, Epoch: 1, Settled: true, LocalStart: -1})
			_, err = f.log.Replicate(1, c.second, 0)
			is(t, name+", first", err, c.err)
			equal(t, name+", first", f.tail().End, 2)
		})
	}
}

func TestOnlyAFollowerOfThatEpochIsChanged(t *testing.T) {
	simulatePair(t, untiered(), func(t *testing.T, leader, f *rig) {
		for log, epoch := range map[*Log]int32{leader.log: 1, f.log: 2} {
			_, err := log.Replicate(epoch, placed(0, 1), 0)
			is(t, "Replicate", err, kerr.FencedLeaderEpoch)
			is(t, "Truncate", log.Truncate(epoch, -1, 0), kerr.FencedLeaderEpoch)
			is(t, "Restart", log.Restart(epoch), kerr.FencedLeaderEpoch)
		}
	})
}

func TestAFollowersHighWatermarkWaitsForItsOwnFlush(t *testing.T) {
	cfg := untiered()
	cfg.FlushRecords = 1
	simulatePair(t, cfg, func(t *testing.T, _, f *rig) {
		f.disk.Intercept(func(op memfs.Op) error {
			if op.Kind == memfs.Sync {
				time.Sleep(time.Second)
			}
			return nil
		})
		tail, err := f.log.Replicate(1, placed(0, 1), 100)
		f.must(err)
		equal(t, "settled", tail.Settled, false)
		equal(t, "high watermark", f.offsets().HighWatermark, 0)
		f.must(f.log.Settle(context.Background()))
		equal(t, "settled", f.tail().Settled, true)
		equal(t, "high watermark", f.offsets().HighWatermark, 2)
	})
}

func TestARunOfBatchesCostsOneWriteAndNoAllocationEach(t *testing.T) {
	simulatePair(t, untiered(), func(t *testing.T, _, f *rig) {
		run := make([]byte, 0, 1<<20)
		replicate := func(batches int) {
			run = run[:0]
			for i, end := 0, f.tail().End; i < batches; i++ {
				run = append(run, f.batches[0]...)
				record.Batch(run[len(run)-len(f.batches[0]):]).Assign(end+2*int64(i), 1)
			}
			_, err := f.log.Replicate(1, run, 0)
			f.must(err)
		}
		f.batches = append(f.batches, batchAt(&record.Producer{ID: 7}, 1, 2))
		f.cfg.IndexInterval = 1 << 20
		f.log.Configure(f.cfg)
		synctest.Wait()

		writes := counting(f.disk, memfs.Write)
		replicate(500)
		equal(t, "writes", writes.Load(), 1)
		if n := testing.AllocsPerRun(10, func() { replicate(500) }); n > 20 {
			t.Errorf("500 batches cost %v allocations", n)
		}
	})
}

func TestReadsThatKeepUpWithTheEndDoNotTouchTheFile(t *testing.T) {
	simulatePair(t, untiered(), func(t *testing.T, leader, f *rig) {
		leader.fill(1)
		f.catchUp(leader)
		reads := counting(leader.disk, memfs.Read)
		for round := range 30 {
			from := leader.end()
			leader.replicated(0)
			leader.fill(1 + round)
			middle := leader.end()
			_, err := f.fetch(leader, 1<<20)
			f.must(err)
			leader.fill(2)
			_, err = f.fetch(leader, 1<<20)
			f.must(err)
			leader.replicated(middle)
			equal(t, "a consumer's read", leader.check(from, 1<<20), middle)
			equal(t, "the follower's end", f.tail().End, leader.end())
		}
		equal(t, "reads, with one for each span that is copied", reads.Load(), 3*30)
		from := leader.end() - 4
		leader.replicated(Alone)
		equal(t, "a read that is too small for the rest", leader.check(from, 1), from+2)
	})
}

func TestAppendsWakeOnlyThoseWhoWatchTheEnd(t *testing.T) {
	simulate(t, untiered(), func(t *testing.T, r *rig) {
		r.replicated(0)
		settle()
		consumer, follower := make(signal, 1), make(signal, 1)
		r.log.Watch(consumer)
		r.log.WatchEnd(follower)
		r.fill(2)
		equal(t, "woken", [2]int{len(consumer), len(follower)}, [2]int{0, 1})
		f, err := r.log.ReadUncommitted(0, 1, true)
		r.must(err)
		f.Records.Release()
		equal(t, "more", f.More && f.Records.Len() == len(r.batches[0]) && f.HighWatermark == 0, true)

		<-follower
		r.log.Unwatch(follower)
		r.fill(1)
		r.replicated(2)
		equal(t, "woken", [2]int{len(consumer), len(follower)}, [2]int{1, 0})
	})
}

func TestAFollowerRollsAtItsOwnSizeAndAge(t *testing.T) {
	simulatePair(t, untiered(), func(t *testing.T, leader, f *rig) {
		f.cfg.SegmentBytes, f.cfg.SegmentAge = tiered.SegmentBytes, time.Hour
		f.log.Configure(f.cfg)
		leader.fill(7)
		f.catchUp(leader)
		equal(t, "segments", f.log.Status().Local.Segments, 3)
		pass(2 * time.Hour)
		leader.fill(1)
		f.catchUp(leader)
		equal(t, "segments", f.log.Status().Local.Segments, 4)
		f.verify()
	})
}

func TestAFollowerOfAnEssentialLogUsesTheReserve(t *testing.T) {
	cfg := untiered()
	cfg.Essential = true
	simulatePair(t, cfg, func(t *testing.T, leader, f *rig) {
		leader.fill(5)
		f.disk.SetCapacity(1 << 15)
		f.catchUp(leader)
		f.verify()
	})
}

func TestAFollowerWithAFullDiskTriesAgain(t *testing.T) {
	simulatePair(t, untiered(), func(t *testing.T, leader, f *rig) {
		leader.fill(5)
		f.disk.SetCapacity(1 << 15)
		_, err := f.fetch(leader, 1000)
		is(t, "below the reserve", err, kerr.KafkaStorageError)
		f.disk.SetCapacity(1 << 30)
		_, err = f.fetch(leader, 1)
		f.must(err)
		f.disk.SetCapacity(1)
		_, err = f.fetch(leader, 1000)
		is(t, "with no byte free", err, kerr.KafkaStorageError)
		f.disk.SetCapacity(1 << 30)
		f.catchUp(leader)
		f.verify()
	})
}

func TestAFollowerBeginsAgainAtALogStartInsideABatch(t *testing.T) {
	simulatePair(t, untiered(), func(t *testing.T, leader, f *rig) {
		leader.fill(2)
		f.catchUp(leader)
		leader.fill(8)
		leader.deleteBefore(11)
		f.inject(storeDown)
		f.catchUp(leader)
		f.verify()
		f.stop()
		f.must(f.boot())
		f.verify()
		equal(t, "warnings of the partition", f.warnedOf("partition="), false)
	})
}

func TestANewReplicaCopiesOnlyWhatTheBucketLacksAndKnowsItsProducers(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, leader *rig) {
		sent := func(id int64) record.Batch { return batchAt(&record.Producer{ID: id}, 1, 2) }
		leader.append(sent(7))
		leader.fill(20)
		leader.makeCold()
		leader.append(sent(8))
		f := leader.peer()
		defer f.kill()
		f.catchUp(leader)
		equal(t, "bytes copied", f.engine.Stats().ReplicatedBytes, int64(len(sent(8))))
		equal(t, "warnings", f.warnings.String(), "")

		f.takeOver(leader)
		for id, base := range map[int64]int64{7: 0, 8: 42} {
			a, err := f.log.Append(sent(id), time.Now())
			f.must(err)
			equal(t, "the offset of a repeated batch", a.Base, base)
		}
		f.verify()
	})
}

func TestARunningFollowerRestartsOnlyIfItIsFarBehindTheBucket(t *testing.T) {
	for bytes, restarts := range map[int64]int64{maxCatchUp: 0, maxCatchUp + 1000: 1} {
		simulatePair(t, tiered, func(t *testing.T, leader, f *rig) {
			leader.fill(3)
			f.catchUp(leader)
			leader.fill(6)
			leader.makeCold()
			// The follower is shown a manifest in which the two segments that it lacks have that size.
			m := *leader.log.view().manifest
			m.Entries = slices.Clone(m.Entries)
			m.Entries[1].Bytes = bytes - m.Entries[2].Bytes
			f.locked(func() { f.objects[f.dirs[orders]+m.Name] = m.Encode() })
			f.update(false)
			settle()
			equal(t, "evicted", f.log.Evict(math.MaxInt64), false)
			f.catchUp(leader)
			leader.fill(1)
			f.catchUp(leader)
			leader.makeCold()
			f.update(false)
			settle()
			f.verify()
			equal(t, "restarts", f.engine.Stats().Restarts, restarts)
		})
	}
}

func TestAFollowerEvictsOnlyWhatItsOwnBucketHolds(t *testing.T) {
	simulatePair(t, tiered, func(t *testing.T, leader, f *rig) {
		leader.fill(10)
		f.catchUp(leader)
		settle()
		f.inject(failing("get", ".json", errDown))
		f.update(false)
		settle()
		equal(t, "evicted", f.log.Evict(math.MaxInt64), false)
		leader.fill(1)
		f.catchUp(leader)
		f.inject(nil)
		settle()
		f.log.Evict(math.MaxInt64)
		equal(t, "local start", f.offsets().LocalStart, 18)
		f.verify()
	})
}

func TestADamagedFollowerKeepsItsFilesUntilItIsRestarted(t *testing.T) {
	for _, elected := range []bool{false, true} {
		simulatePair(t, tiered, func(t *testing.T, leader, f *rig) {
			leader.fill(4)
			settle()
			leader.configure(Keep)
			leader.fill(10)
			f.catchUp(leader)
			f.stop()
			f.damage(12, 0)
			f.must(f.boot())
			settle()
			_, err := f.log.Tail()
			is(t, "the tail", err, ErrDamaged)
			equal(t, "offline", f.log.Status().Offline, true)

			files := f.files(filepath.Join(logDirPath, orders.String()), ".log")
			f.inject(storeDown)
			f.must(f.log.Restart(1))
			settle()
			if elected {
				f.takeOver(leader)
			}
			f.inject(nil)
			settle()
			if elected {
				equal(t, "the files are untouched", slices.Equal(f.files(filepath.Join(logDirPath, orders.String()), ".log"), files), true)
				return
			}
			equal(t, "the end", f.tail().End, 6)
			f.catchUp(leader)
			f.verify()
		})
	}
}

func TestALogThatIsOpenedAgainEscapesItsFailedRemoval(t *testing.T) {
	simulatePair(t, untiered(), func(t *testing.T, leader, f *rig) {
		leader.fill(5)
		f.catchUp(leader)
		f.disk.Intercept(func(op memfs.Op) error {
			if op.Kind == memfs.Rename {
				return errDown
			}
			return nil
		})
		is(t, "the removal", f.engine.Remove(orders), errDown)
		f.disk.Intercept(nil)
		var err error
		f.log, err = f.engine.OpenLog(orders, f.cfg, f.state(orders))
		f.must(err)
		equal(t, "the end", f.tail().End, 0)
		f.catchUp(leader)
		settle()
		f.verify()
	})
}
