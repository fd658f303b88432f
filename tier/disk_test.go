package tier

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/vfs"
)

func oneSegment() LogConfig {
	cfg := tiered
	cfg.SegmentBytes = 1 << 30
	return cfg
}

// onLogSync calls do before each fsync of a segment's batches.
func (r *rig) onLogSync(do func() error) {
	r.disk.Intercept(func(op memfs.Op) error {
		if op.Kind == memfs.Sync && strings.HasSuffix(op.Path, ".log") {
			return do()
		}
		return nil
	})
}

func loseAll(disk *memfs.FS) *memfs.FS { return disk.AfterPowerCut(memfs.LoseAll) }

func (r *rig) cutPower() {
	r.crash(loseAll)
	r.start()
}

func TestProducersThatWaitForAFlushShareTheNext(t *testing.T) {
	cfg := oneSegment()
	cfg.FlushRecords = 1
	simulate(t, cfg, func(t *testing.T, r *rig) {
		var syncs atomic.Int32
		release := make(chan struct{})
		r.onLogSync(func() error {
			syncs.Add(1)
			<-release
			return nil
		})
		r.fill(1)
		pass(0)
		r.fill(8)
		last := r.append(batchAt(nil, 0))
		equal(t, "settled before the fsync", last.Settled, false)
		equal(t, "high watermark before the fsync", r.offsets().HighWatermark, 0)
		close(release)
		r.must(r.log.Await(context.Background(), last, false))
		equal(t, "fsyncs", syncs.Load(), 2)
		r.cutPower()
		pass(0)
		r.verify()
	})
}

func TestEveryNthRecordWaitsForAFlush(t *testing.T) {
	cfg := oneSegment()
	cfg.FlushRecords = 3
	simulate(t, cfg, func(t *testing.T, r *rig) {
		for i := range 7 {
			equal(t, "waits", !r.append(batchAt(nil, 0)).Settled, i%3 == 2)
			pass(0)
		}
		r.cutPower()
		equal(t, "end", r.offsets().End, 6)
	})
}

func TestARecordIsFlushedOnceItIsOldEnough(t *testing.T) {
	cfg := oneSegment()
	cfg.FlushAge = time.Second
	for wait, want := range map[time.Duration]int64{time.Second - 1: 0, time.Second: 2} {
		simulate(t, cfg, func(t *testing.T, r *rig) {
			r.fill(1)
			equal(t, "high watermark", r.offsets().HighWatermark, 2)
			pass(wait)
			r.cutPower()
			equal(t, "end", r.offsets().End, want)
		})
	}
}

func TestAFailedFsyncStopsTheEngineAndAcknowledgesNothing(t *testing.T) {
	cfg := oneSegment()
	cfg.FlushRecords = 1
	simulate(t, cfg, func(t *testing.T, r *rig) {
		r.onLogSync(func() error { return syscall.EIO })
		if r.log.Await(context.Background(), r.append(batchAt(nil, 0)), false) == nil {
			t.Error("the record was acknowledged")
		}
		equal(t, "the engine has stopped", errors.Is(r.engine.Err(), vfs.ErrSync), true)
		r.disk.Intercept(nil)
		r.stop()
		r.start()
		equal(t, "clean start", r.engine.Identity().CleanStart, 0)
	})
}

func TestAWaitEndsWithItsEpoch(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.replicated(0)
		a := r.append(batchAt(nil, 0))
		time.AfterFunc(time.Second, r.elect)
		equal(t, "the outcome", r.log.Await(context.Background(), a, true), error(kerr.NotLeaderForPartition))
	})
}

func TestAFullDiskRefusesAppendsUntilThereIsRoom(t *testing.T) {
	cfg := oneSegment()
	cfg.Tiering = Keep
	simulate(t, cfg, func(t *testing.T, r *rig) {
		r.disk.SetCapacity(r.engine.cfg.MinFreeBytes + 10_000)
		var err error
		for err == nil {
			batch := batchAt(nil, 0)
			if _, err = r.log.Append(batch, time.Now()); err == nil {
				r.batches = append(r.batches, batch)
			}
		}
		equal(t, "the refusal is to be retried", errors.Is(err, kerr.KafkaStorageError), true)
		if disk := r.engine.Disks()[0]; !disk.Full || disk.Free < disk.Reserved || disk.Free > disk.Reserved+100 {
			t.Fatalf("appends stopped at %+v", disk)
		}
		r.verify()

		_, err = r.log.DeleteBefore(context.Background(), r.end())
		r.must(err)
		r.must(r.log.Reclaim())
		equal(t, "full", r.engine.Disks()[0].Full, false)
		r.fill(10)
		r.verify()
	})
}

func TestADiskWithNoByteFreeStopsAndStartsWithoutLoss(t *testing.T) {
	for _, fullAtStop := range []bool{true, false} {
		simulate(t, oneSegment(), func(t *testing.T, r *rig) {
			r.fill(5)
			if fullAtStop {
				r.disk.SetCapacity(0)
			}
			r.stop()
			r.disk = loseAll(r.disk)
			r.disk.SetCapacity(0)
			r.start()
			r.verify()
		})
	}
}
