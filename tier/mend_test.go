package tier

import (
	"context"
	"errors"
	"math"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/segment"
)

func (r *rig) removeFile(name string) {
	r.t.Helper()
	r.must(r.disk.RemoveAll(filepath.Join(logDirPath, orders.String(), name)))
}

func (r *rig) deleteBefore(offset int64) {
	r.t.Helper()
	_, err := r.log.DeleteBefore(context.Background(), offset)
	r.must(err)
	settle()
}

func segmentPerBatch() LogConfig {
	cfg := tiered
	cfg.SegmentBytes = 1
	return cfg
}

func TestALostCheckpointCostsNoRecordOrEpoch(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(3)
		r.elect()
		r.fill(3)
		r.makeCold()
		r.fill(2)
		r.stop()
		r.removeFile("checkpoint.json")
		r.start()
		r.verify()
		equal(t, "epochs", [3]int32{r.log.EpochAt(5), r.log.EpochAt(6), r.log.EpochAt(15)}, [3]int32{1, 2, 2})
	})
}

func TestRecordsThatKeepALogOfflineCanBeGivenUp(t *testing.T) {
	for words, spoil := range map[string]func(*rig){
		"offsets 0 to 5 are neither": func(r *rig) { r.removeFile(segment.FileName(0, segment.LogSuffix)) },
		"the bucket has no copy":     func(r *rig) { r.damage(0, 0) },
	} {
		simulate(t, kept(), func(t *testing.T, r *rig) {
			r.fill(10)
			r.stop()
			spoil(r)
			r.start()
			settle()
			mentions(t, r.log.Status().Err, words)
			_, err := r.log.DeleteBefore(context.Background(), 19)
			equal(t, "a deletion past what is known to exist", errors.Is(err, kerr.OffsetOutOfRange), true)
			r.deleteBefore(6)
			r.verify()
		})
	}
}

func TestAnOfflineLogNeverClearsADirectoryThatLacksItsTopicID(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.inject(storeDown)
		r.fill(10)
		r.stop()
		r.removeFile(segment.FileName(0, segment.LogSuffix))
		r.start()
		r.removeFile("partition.metadata")
		settle()
		equal(t, "segments", len(r.files(filepath.Join(logDirPath, orders.String()), ".log")), 3)
	})
}

func TestALostPageHoldsUpNoUploadAndExpiresInTheEnd(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.fill(300)
		r.makeCold()
		page := r.keys("/page.")[0] // of offsets 128 to 255
		r.locked(func() {
			delete(r.objects, page)
			r.lost[page] = true
			r.objects[r.dirs[orders]+manifest.SegmentName(130, 0)+".log"] = []byte("x")
		})
		r.kill()
		r.start()
		r.deleteBefore(200)
		r.fill(5)
		r.makeCold()
		equal(t, "segments", len(r.keys(".log")), 306)

		r.deleteBefore(256)
		r.verify()
		equal(t, "segments", len(r.keys(".log")), 305-128)
	})
}

func TestASurveyOpensOnlyThePagesThatCouldHideAnOrphan(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.fill(400)
		r.makeCold()
		r.stop()
		var pageGets atomic.Int32
		r.inject(func(op, key string) error {
			if origin, _ := manifest.ParseName(filepath.Base(key)); op == "get" && origin.Kind == manifest.KindPage {
				pageGets.Add(1)
			}
			return nil
		})
		r.locked(func() { r.objects[r.dirs[orders]+manifest.SegmentName(130, 0)+".log"] = []byte("x") })
		r.start()
		settle()
		equal(t, "orphans", len(r.orphans()), 0)
		equal(t, "pages read", pageGets.Load(), 1)
	})
}

func TestEvictionLeavesTheTotalSizeAsItWas(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.fill(300)
		settle()
		for offset := int64(0); offset < 600; offset += 50 {
			r.log.Evict(offset)
			var total int64
			layout := r.log.Layout()
			for _, e := range append(layout.Cold, layout.Local...) {
				total += e.Bytes
			}
			equal(t, "bytes", total, 300*int64(len(r.batches[0])))
		}
	})
}

func TestAFileThatCannotBeRemovedHoldsUpNoUpload(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(9)
		settle()
		r.disk.Intercept(func(op memfs.Op) error {
			if op.Kind == memfs.Remove {
				return syscall.EPERM
			}
			return nil
		})
		r.log.Evict(math.MaxInt64)
		r.fill(10)
		settle()
		equal(t, "tiered end", r.offsets().TieredEnd, 36)
	})
}

func TestALargeDeletionLetsAFlushThrough(t *testing.T) {
	cfg := segmentPerBatch()
	cfg.Tiering, cfg.FlushRecords = Keep, 1
	simulate(t, cfg, func(t *testing.T, r *rig) {
		r.fill(200)
		settle()
		r.disk.Intercept(func(op memfs.Op) error {
			if op.Kind == memfs.SyncDir {
				time.Sleep(time.Millisecond)
			}
			return nil
		})
		_, err := r.log.DeleteBefore(context.Background(), 398)
		r.must(err)
		r.must(r.log.Await(context.Background(), r.append(batchAt(nil, 0)), true))
		dir := filepath.Join(logDirPath, orders.String())
		equal(t, "most of the deletion is still to come", len(r.files(dir, ".log")) > 150, true)
		settle()
		equal(t, "segments in the end", len(r.files(dir, ".log")), 2)
	})
}

func TestARemovalThatFailsIsTriedAgain(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(9)
		settle()
		r.disk.Intercept(func(op memfs.Op) error {
			if op.Kind == memfs.Rename {
				return syscall.ENOSPC
			}
			return nil
		})
		equal(t, "the error", errors.Is(r.engine.Remove(orders), syscall.ENOSPC), true)
		equal(t, "segments", len(r.files(filepath.Join(logDirPath, orders.String()), ".log")), 0)
		r.disk.Intercept(nil)
		settle()
		equal(t, "entries in the log dir", len(r.files(logDirPath, "")), 1)
	})
}

func TestAStoreThatKeepsRefusingASegmentCostsOneScan(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.inject(failing("put", ".meta", errDown))
		r.fill(4)
		settle()
		r.disk.Intercept(func(op memfs.Op) error {
			if op.Kind == memfs.Read {
				t.Errorf("%s is read again", op.Path)
			}
			return nil
		})
		settle()
		r.disk.Intercept(nil)
	})
}

func TestTurningTieringOffSweepsAFirstUploadThatFailed(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.inject(failing("put", ".log", errLost))
		r.fill(4)
		pass(deleteDelay / 2)
		r.kill()
		r.inject(nil)
		r.cfg.Tiering = Discard
		r.start()
		settle()
		equal(t, "orphans", len(r.orphans()), 0)
	})
}

func TestVerifyingTheBucketCarriesOnWhereItFailed(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.stop()
		const partitions = 500
		r.locked(func() {
			for i := range int32(partitions) {
				id := ID{Topic: "other", Partition: i}
				r.states[id] = State{Pointer: Pointer{Manifest: "m"}}
				r.objects[r.log.engine.bucket.PartitionDir(id.Topic, id.TopicID, i)+"m"] = []byte("x")
			}
		})
		r.inject(func(op, _ string) error {
			if op == "get" && r.calls[op]%100 == 0 {
				return errDown
			}
			return nil
		})
		r.start()
		settle()
		equal(t, "the verdict", r.engine.Archive().Err(), nil)
		equal(t, "gets", r.count("get"), partitions+partitions/100)
	})
}
