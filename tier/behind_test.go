package tier

import (
	"io/fs"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

// fillDisk leaves the disk so many bytes above its reserve.
func (r *rig) fillDisk(spare int64) {
	usage, err := r.disk.Usage(logDirPath)
	r.must(err)
	r.disk.SetCapacity(usage.Total - usage.Free + r.engine.cfg.MinFreeBytes + spare)
	r.log.home.allowance.Store(0)
}

// outrun has the leader upload batches that its followers lack.
func (r *rig) outrun(batches int) {
	r.fill(batches)
	r.makeCold()
}

// expectToBootAt starts a follower, which must begin at offset and copy nothing.
func (r *rig) expectToBootAt(leader *rig, offset int64) {
	r.must(r.boot())
	r.catchUp(leader)
	equal(r.t, "where it begins", r.offsets().LocalStart, offset)
	equal(r.t, "bytes copied", r.engine.Stats().ReplicatedBytes, 0)
}

func TestANewReplicaThatIsStoppedBeforeItReachesTheBucketStillBeginsThere(t *testing.T) {
	simulateInterval(t, func(t *testing.T, leader *rig) {
		leader.outrun(6)
		leader.inject(storeDown)
		f := leader.peer()
		defer f.kill()
		f.update(false)
		f.stop()
		leader.inject(nil)
		f.expectToBootAt(leader, 12)
	})
}

func TestAReplicaThatWasStoppedEmptyBeginsAtTheTieredEnd(t *testing.T) {
	simulateInterval(t, func(t *testing.T, leader *rig) {
		f := leader.peer()
		defer f.kill()
		f.stop()
		leader.outrun(6)
		f.expectToBootAt(leader, 12)
	})
}

func TestANewReplicaOfATieredPartitionMakesNoDirectoryUntilItKnowsWhereToBegin(t *testing.T) {
	simulateInterval(t, func(t *testing.T, leader *rig) {
		leader.outrun(6)
		leader.inject(storeDown)
		f := leader.peer()
		defer f.kill()
		_, err := f.disk.ReadDir(f.log.home.pathOf(f.log.id))
		is(t, "its directory", err, fs.ErrNotExist)
		f.must(f.engine.Remove(f.log.id))
		equal(t, "logs left", len(f.engine.homes), 0)
	})
}

func TestAFollowerWhoseDiskFillsBeforeItReachesTheTieredEndBeginsThere(t *testing.T) {
	simulatePair(t, unrolled(), func(t *testing.T, leader, f *rig) {
		leader.fill(3)
		f.catchUp(leader)
		leader.outrun(300)
		tiered := leader.end()
		leader.fill(1)
		f.update(false)
		settle()
		f.fillDisk(10_000)
		f.catchUp(leader)
		equal(t, "where it begins", f.offsets().LocalStart, tiered)
		equal(t, "restarts", f.engine.Stats().Restarts, 1)
		f.verify()
	})
}

func TestAFullDiskRestartsNoFollowerThatWouldFreeNothingOrCouldEvict(t *testing.T) {
	for name, c := range map[string]struct{ copied, uploaded int }{
		"an empty one":            {0, 3},
		"one past the tiered end": {3, 0},
	} {
		t.Run(name, func(t *testing.T) {
			simulatePair(t, unrolled(), func(t *testing.T, leader, f *rig) {
				leader.outrun(c.copied)
				f.catchUp(leader)
				f.fillDisk(0)
				leader.outrun(c.uploaded)
				leader.fill(1)
				f.update(false)
				_, _ = f.fetch(leader, 1000) // The leader may have to download them.
				settle()
				_, err := f.fetch(leader, 1000)
				is(t, "the copy", err, kerr.KafkaStorageError)
				settle()
				equal(t, "restarts", f.engine.Stats().Restarts, 0)
			})
		})
	}
}

func TestAFullFollowerSalvagesWhatTheBucketHasLostBeforeItBeginsAgain(t *testing.T) {
	for name, c := range map[string]struct {
		lost    int // of six segments
		reboots bool
	}{
		"a running one":         {2, false},
		"one that has rebooted": {2, true},
		"its last segment":      {5, false},
	} {
		t.Run(name, func(t *testing.T) {
			simulatePair(t, segmentPerBatch(), func(t *testing.T, old, heir *rig) {
				old.uploadEvery(testInterval)
				old.fill(6)
				settle()
				heir.catchUp(old)
				heir.roll()
				settle()
				heir.log.Evict(math.MaxInt64)
				old.spoil(old.keys(".log")[c.lost], removed)
				old.inject(failing("put", ".log", errDown))
				old.scrubOnce()
				heir.takeOver(old)
				old.inject(nil) // Only a leader mends, and the new one has no copy.
				heir.outrun(3)
				if c.reboots {
					old.stop()
					old.must(old.boot())
				}

				old.fillDisk(-1)
				old.update(false)
				pass(3 * holdingLook)
				equal(t, "what is salvaged", string(old.salvaged()), string(old.batches[c.lost]))
				old.fillDisk(int64(len(old.batches[0])))
				old.catchUp(heir)
				equal(t, "where it begins", old.offsets().LocalStart, heir.end())
			})
		})
	}
}
