package tier

import (
	"math"
	"path/filepath"
	"strings"
	"testing"
)

// nearlyFill leaves the disk a little more than its reserve.
func (r *rig) nearlyFill() {
	usage, err := r.disk.Usage(logDirPath)
	r.must(err)
	r.disk.SetCapacity(usage.Total - usage.Free + r.engine.cfg.MinFreeBytes*5/4)
}

// salvaged returns the batches that have been taken out of the log and kept.
func (r *rig) salvaged() (batches []byte) {
	dirs, err := r.disk.ReadDir(logDirPath)
	r.must(err)
	for _, dir := range dirs {
		if !strings.HasSuffix(dir.Name(), ".salvaged") {
			continue
		}
		files, err := r.disk.ReadDir(filepath.Join(logDirPath, dir.Name()))
		r.must(err)
		for _, file := range files {
			data, err := r.disk.ReadFile(filepath.Join(logDirPath, dir.Name(), file.Name()))
			r.must(err)
			batches = append(batches, data...)
		}
	}
	return batches
}

func TestALostObjectThatCannotBeMendedDoesNotFillTheDisk(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.fill(6)
		r.roll()
		settle()
		key := r.fuse(0, r.end(), nil, nil)
		r.fill(3)
		r.roll()
		settle()
		r.log.Evict(6)
		whole := string(r.object(key))
		r.spoil(key, removed)
		r.scrubOnce()
		pass(3 * holdingLook)
		r.log.Evict(math.MaxInt64)
		equal(t, "the first offset on a disk with room", r.offsets().LocalStart, 6)

		r.nearlyFill()
		pass(2 * holdingLook)
		r.log.Evict(math.MaxInt64)
		equal(t, "the first offset on a disk without", r.offsets().LocalStart, r.end())
		if d := r.wounds(); len(d) != 1 || d[0].Key != key || d[0].Holding {
			t.Fatalf("got %+v", d)
		}
		r.kill()
		r.start()
		settle()
		if kept := string(r.salvaged()); len(kept) < len(whole)/3 || !strings.HasSuffix(whole, kept) {
			t.Fatalf("the %d bytes that are kept are not the later half of the object's %d", len(kept), len(whole))
		}
	})
}

func TestARepairThatWaitsForTheStoreKeepsItsCopyOnAFullDisk(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.fill(6)
		r.roll()
		settle()
		r.spoil(r.keys(".log")[2], removed)
		r.inject(failing("put", ".log", errDown))
		r.scrubOnce()
		r.nearlyFill()
		pass(3 * holdingLook)
		equal(t, "bytes taken out of the log", len(r.salvaged()), 0)
		r.inject(nil)
		pass(2 * holdingLook)
		r.expectMended("once the store takes it", 1)
	})
}
