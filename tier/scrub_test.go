package tier

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/segment"
)

// kept rolls as tiered does, and uploads nothing.
func kept() LogConfig {
	cfg := tiered
	cfg.Tiering = Keep
	return cfg
}

// rot flips a bit of a segment's file. The same call puts it right.
func (r *rig) rot(base int64, bit int) {
	name := segment.FileName(base, segment.LogSuffix)
	data, err := r.disk.ReadFile(filepath.Join(ordersDir, name))
	r.must(err)
	r.poke(name, int64(bit/8), data[bit/8]^1<<(bit%8))
}

// rotRecords spoils the records of the batch at offset, in a log that fill has written.
func (r *rig) rotRecords(offset int64) {
	r.rot(offset/6*6, 8*(int(offset%6/2)*len(r.batches[0])+record.HeaderSize+10))
}

// scrubEvery starts the broker again with a scrub.
func (r *rig) scrubEvery(interval time.Duration) {
	r.stop()
	r.scrubInterval = interval
	r.must(r.boot())
}

// The offset and the epoch of a batch lie outside its checksum.
func TestTheScrubFindsAFlippedBitAnywhere(t *testing.T) {
	simulate(t, kept(), func(t *testing.T, r *rig) {
		r.fill(4)
		r.elect()
		r.fill(4)
		r.scrubEvery(time.Second)
		for base, batches := range map[int64]int{6: 3, 12: 2} { // closed, and active
			for bit := 0; bit < 8*batches*len(r.batches[0]); bit += int(seeds(29, 1)) {
				r.rot(base, bit)
				pass(2 * time.Second)
				equal(t, fmt.Sprintf("bit %d of segment %d is noticed", bit, base), r.log.Damaged(), true)
				mentions(t, r.log.Status().Err, segment.FileName(base, ".log is damaged at byte"))
				r.rot(base, bit)
				pass(longestPause)
				equal(t, "damaged once it is put right", r.log.Damaged(), false)
				equal(t, "the fault", r.log.Status().Err, nil)
			}
		}
	})
}

func TestTheScrubHasAFollowersDamageMended(t *testing.T) {
	for _, cfg := range []LogConfig{tiered, kept()} {
		simulatePair(t, cfg, func(t *testing.T, leader, f *rig) {
			leader.fill(10)
			f.catchUp(leader)
			settle()
			f.scrubEvery(time.Minute)
			f.catchUp(leader)
			f.rotRecords(8)
			pass(2 * time.Minute)
			equal(t, "damage found", f.engine.Stats().DamageFound, 1)
			if equal(t, "it needs its leader", f.log.Damaged(), cfg.Tiering == Keep); f.log.Damaged() {
				f.must(f.log.Restart(f.state(orders).Epoch))
				f.catchUp(leader)
			}
			f.takeOver(leader)
			f.verify()
			if s := f.log.Status(); s.Err != nil || f.log.Damaged() {
				t.Fatalf("it is not mended: %+v", s)
			}
		})
	}
}

func TestTheScrubKeepsToItsRateAndLetsGoOfItsFiles(t *testing.T) {
	simulate(t, untiered(), func(t *testing.T, r *rig) {
		var total int64
		for total < 3*scrubRate/2 {
			batch := record.Build(record.None, nil, record.Record{Value: make([]byte, 256<<10)})
			r.append(batch)
			total += int64(len(batch))
		}
		r.scrubEvery(time.Hour)
		pass(time.Hour + time.Second/2)
		if got := r.engine.Stats().ScrubbedBytes; got < scrubRate/2 || got > scrubRate/2+maxScrubStep {
			t.Fatalf("%d bytes in half a second", got)
		}
		pass(time.Minute)
		equal(t, "bytes after one pass", r.engine.Stats().ScrubbedBytes, total)
		equal(t, "open files", r.disk.OpenFiles(), 0)
	})
}

// stall reads from offset until it is sent nothing that is damaged, as a consumer does
// that gets no further. Others read the log's end meanwhile.
func (r *rig) stall(offset int64) error {
	r.t.Helper()
	for began := time.Now(); time.Since(began) < 2*stallTime; pass(stallTime / 10) {
		r.check(r.end()-1, 1000)
		f, err := r.log.Read(offset, 1000, true)
		if err != nil {
			return err
		}
		data, err := f.Records.AppendTo(nil)
		f.Records.Release()
		r.must(err)
		sound := true
		for batch := range segment.Batches(data) {
			sound = sound && batch.Verify() == nil
		}
		if sound {
			return nil
		}
	}
	r.t.Fatalf("a damaged batch is still served from offset %d", offset)
	return nil
}

func TestAConsumerThatStallsOnDamageGetsTheBucketsCopy(t *testing.T) {
	for _, offset := range []int64{6, 8, 9} {
		simulate(t, tiered, func(t *testing.T, r *rig) {
			r.fill(10)
			settle()
			r.check(0, 1000)
			r.check(6, 1000)
			r.rotRecords(8)
			r.must(r.stall(offset))
			equal(t, "local start", r.offsets().LocalStart, 12)
			r.verify()
		})
	}
}

func TestKnownDamageIsWithheldUntilItIsMended(t *testing.T) {
	for name, mend := range map[string]func(*rig){
		"the file is restored": func(r *rig) { r.rotRecords(8) },
		"the batch is deleted": func(r *rig) { r.deleteBefore(10) },
		"the bucket is back":   func(r *rig) { r.inject(nil) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, tiered, func(t *testing.T, r *rig) {
				r.fill(10)
				settle()
				r.stop()
				r.inject(storeDown)
				r.start()
				r.rotRecords(8)
				is(t, "a read of the damage", r.stall(8), kerr.KafkaStorageError)
				equal(t, "a read from before it ends at", r.check(6, 1000), 8)
				equal(t, "a read from after it ends at", r.check(10, 1000), 12)
				r.fill(1)
				pass(2 * readFaultAge)
				equal(t, "damaged", r.log.Damaged(), true)

				mend(r)
				settle()
				equal(t, "damaged", r.log.Damaged(), false)
				r.verify()
			})
		})
	}
}

func TestConsumersThatAdvanceAreNotChecked(t *testing.T) {
	simulate(t, untiered(), func(t *testing.T, r *rig) {
		r.fill(1)
		r.check(0, 1000)
		reads := counting(r.disk, memfs.Read)
		for range 20 {
			r.fill(1)
			for range 3 {
				f, err := r.log.Read(r.end()-2, 1000, true)
				r.must(err)
				f.Records.Release()
			}
			pass(10 * stallTime)
		}
		equal(t, "reads of the file", reads.Load(), 0)
	})
}

func TestAWrongLeaderEpochIsNotUploaded(t *testing.T) {
	simulate(t, kept(), func(t *testing.T, r *rig) {
		r.fill(10)
		const lowestBitOfEpoch = 8 * 15
		r.rot(6, lowestBitOfEpoch)
		r.configure(Upload)
		settle()
		equal(t, "tiered end", r.offsets().TieredEnd, 6)
		mentions(t, r.log.Status().Err, "a batch of leader epoch 1 claims to be of 0")
	})
}
