package tier

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/internal/segment"
)

func TestANewDiskCarriesOnFromTheTieredEndWithItsProducers(t *testing.T) {
	for _, expired := range []bool{false, true} {
		simulate(t, tiered, func(t *testing.T, r *rig) {
			last := func() record.Batch { return batchAt(&record.Producer{ID: 7}, 1, 2) }
			r.fill(5)
			r.append(last())
			r.makeCold()
			if expired {
				_, err := r.log.DeleteBefore(context.Background(), r.end())
				r.must(err)
				settle()
			}
			r.crash(func(*memfs.FS) *memfs.FS { return memfs.New() })
			r.inject(storeDown)
			r.start()
			settle()
			_, err := r.log.Append(last(), time.Now())
			equal(t, "an append before the restore is to be retried", errors.Is(err, kerr.KafkaStorageError), true)

			r.inject(nil)
			settle()
			a, err := r.log.Append(last(), time.Now())
			r.must(err)
			equal(t, "the offset of a repeated batch", a.Base, 10)
			r.fill(5)
			r.verify()
		})
	}
}

func TestADiskThatDisagreesWithTheBucketIsReplaced(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		// One copy of the disk writes on alone, and the other is uploaded.
		r.fill(2)
		r.stop()
		shared, agreed := r.disk.AfterKill(), slices.Clone(r.batches)
		r.cfg.Tiering = Keep
		r.start()
		r.fill(20)
		r.stop()
		loner := r.disk
		r.disk, r.batches, r.cfg = shared, agreed, tiered
		r.start()
		r.fill(7)
		r.makeCold()
		r.stop()

		r.disk = loner
		r.start()
		settle()
		r.verify()
	})
}

func (r *rig) damage(base int64, at int64) {
	r.t.Helper()
	f, err := r.disk.OpenFile(filepath.Join(logDirPath, orders.String(), segment.FileName(base, segment.LogSuffix)), os.O_RDWR)
	r.must(err)
	defer f.Close()
	_, err = f.WriteAt([]byte("twenty bytes of junk"), at)
	r.must(err)
}

func TestADamagedSegmentIsServedFromTheBucket(t *testing.T) {
	for _, restart := range []bool{false, true} {
		simulate(t, tiered, func(t *testing.T, r *rig) {
			r.fill(20)
			settle()
			r.damage(6, 0)
			if restart {
				r.stop()
				r.start()
				settle()
			}
			r.verify()
			equal(t, "local start", r.offsets().LocalStart, 12)
		})
	}
}

func TestDamageIsNeitherUploadedNorCut(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.inject(storeDown)
		r.fill(20)
		settle()
		r.damage(6, record.HeaderSize)
		r.inject(nil)
		settle()
		equal(t, "tiered end", r.offsets().TieredEnd, 6)
		mentions(t, r.log.Status().Err, "00000000000000000006.log is damaged at byte 0")

		r.damage(6, 0)
		r.stop()
		files := r.files(filepath.Join(logDirPath, orders.String()), "")
		r.start()
		settle()
		_, err := r.log.Read(0, 100, true)
		equal(t, "a read is to be retried", errors.Is(err, kerr.KafkaStorageError), true)
		mentions(t, r.log.Status().Err, "the bucket has no copy")
		equal(t, "the files are untouched", slices.Equal(r.files(filepath.Join(logDirPath, orders.String()), ""), files), true)
	})
}

func TestACatalogFromABackupStopsTheEngine(t *testing.T) {
	for name, after := range map[string]func(*rig){
		"the disk has a later epoch": func(r *rig) {
			r.elect()
			r.fill(1)
		},
		"the disk has evicted more": func(r *rig) {
			r.inject(failing("delete", "", errDown))
			for range 2 {
				r.fill(9)
				r.makeCold()
			}
		},
		"the bucket has swept the manifest": func(r *rig) {
			for range 2 {
				r.fill(3)
				settle()
			}
		},
		"the bucket has later manifests": func(r *rig) {
			r.inject(failing("delete", "", errDown))
			for range 2 {
				r.fill(3)
				settle()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, tiered, func(t *testing.T, r *rig) {
				r.fill(10)
				settle()
				backup := r.state(orders)
				after(r)
				r.stop()
				r.inject(nil)
				r.locked(func() { r.states[orders] = backup })
				before := r.keys("")

				if r.boot() == nil {
					r.elect()
					settle()
				}
				equal(t, "the engine has stopped", errors.Is(r.engine.Err(), remote.ErrRolledBack), true)
				equal(t, "the bucket is unchanged", slices.Equal(r.keys(""), before), true)
			})
		})
	}
}

func TestEpochsWithoutRecordsEndWhereTheNextBegins(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(5) // in epoch 1
		r.elect()
		r.elect()
		r.fill(5) // in epoch 3
		r.makeCold()
		r.crash(func(*memfs.FS) *memfs.FS { return memfs.New() })
		r.start()
		r.elect()
		settle()
		for asked, want := range map[int32][2]int64{
			-1: {-1, -1}, 0: {0, 0}, 1: {1, 10}, 2: {1, 10}, 3: {3, 20}, 4: {3, 20}, 5: {5, 20}, math.MaxInt32: {-1, -1},
		} {
			epoch, end, err := r.log.EpochEnd(asked)
			if got := [2]int64{int64(epoch), end}; err != nil || got != want {
				t.Errorf("epoch %d: got %v, %v, want %v", asked, got, err, want)
			}
		}
	})
}
