package local_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/segment"
)

var tight = local.Limits{SegmentBytes: 450, SegmentAge: time.Hour, IndexBytes: 1000, IndexInterval: 100}

// history drives a log at random. Before every write it checks what a power cut
// at that moment would leave.
type history struct {
	random *rand.Rand
	// fillsDisk lets the disk run full. A purge may then forget the producers
	// and epochs of what it removes, so they are not checked.
	fillsDisk bool
	// skips chooses operations for the disk to leave out.
	skips func(memfs.Op) bool

	disk  *memfs.FS
	log   *local.Log
	model model // with the batch that is being appended
	epoch int32

	// A recovered log must end at durable or later, and start between purged and dropped.
	durable, purged, dropped int64
	// doomed is the start that this process has dropped up to. What a killed one
	// was removing may come back, until the next fsync of the directory.
	doomed  int64
	failure error
}

func (h *history) run(seed uint64, steps int) error {
	h.random, h.disk = rand.New(rand.NewPCG(seed, 1)), memfs.New()
	// Its creator was killed before the last fsync.
	fail(h.disk, memfs.SyncDir, "/", memfs.ErrSkip)
	err := local.Create(poolOn(h.disk), dir, topicID, local.Origin{})
	if err == nil {
		err = h.restart(h.disk.AfterKill())
	}
	for ; steps > 0 && err == nil && h.failure == nil; steps-- {
		switch err = h.step(); {
		case h.disk.Off():
			err = h.restart(h.disk.AfterKill())
		case h.fillsDisk && errors.Is(err, syscall.ENOSPC):
			err = nil
		}
	}
	return errors.Join(h.failure, err)
}

func (h *history) step() (err error) {
	bounds := h.log.Bounds()
	switch n := h.random.IntN(40); {
	case n < 20:
		return h.append()
	case n < 23:
		if err = h.log.Flush(); err == nil {
			h.durable = bounds.End
		}
	case n < 26:
		if err = h.log.Checkpoint(); err == nil {
			h.durable, h.purged = max(h.durable, bounds.Active), max(h.purged, h.doomed)
		}
	case n < 28:
		_, err = h.log.Roll(bounds.Active)
	case n < 31:
		if h.log.Drop(bounds.Start+h.random.Int64N(2*(bounds.End-bounds.Start)+1)) > 0 {
			h.doomed = h.log.Bounds().Start
			h.dropped = max(h.dropped, h.doomed)
		}
	case n < 33:
		if err = h.log.Purge(); err == nil {
			h.purged = max(h.purged, h.doomed)
		}
	case n < 35:
		if err = h.log.Close(); h.disk.Off() || err != nil && !errors.Is(err, syscall.ENOSPC) {
			return err
		}
		h.durable = bounds.End
		return h.restart(h.disk.AfterKill())
	case n < 36:
		h.disk.CutAt(1 + h.random.IntN(20)) // A kill in the middle of some later step.
	case n < 37 && h.durable > 0:
		return h.restart(h.disk.AfterPowerCut(h.random.Uint64()))
	case h.fillsDisk:
		h.disk.SetCapacity(1 << 20)
		if usage, _ := h.disk.Usage("/"); n > 37 {
			h.disk.SetCapacity(usage.Total - usage.Free + h.random.Int64N(200))
		}
	}
	return err
}

func (h *history) append() error {
	records := make([]record.Record, 1+h.random.IntN(3))
	for i := range records {
		records[i] = record.Record{Timestamp: h.random.Int64N(1000), Value: strconv.AppendUint(nil, h.random.Uint64(), 36)}
	}
	h.epoch += int32(h.random.IntN(5) / 4)
	batch := h.model.next(h.random.Int64N(6), records...)
	h.model = append(h.model, batch)
	_, err := h.log.Append(batch, h.epoch, time.Now(), admit)
	if err != nil {
		h.model = h.model[:len(h.model)-1]
	}
	return err
}

func (h *history) restart(disk *memfs.FS) (err error) {
	h.disk, h.doomed = disk, 0
	disk.Intercept(func(op memfs.Op) error {
		if op.Mutates() && h.failure == nil && !disk.Off() {
			if err := h.checkCut(disk.AfterPowerCut(h.random.Uint64())); err != nil {
				h.failure = fmt.Errorf("a power cut before %s %s: %w", op.Kind, op.Path, err)
			}
		}
		if h.skips != nil && h.skips(op) {
			return memfs.ErrSkip
		}
		return nil
	})
	if h.log, err = local.Open(poolOn(disk), dir, tight, quiet); err != nil {
		return err
	}
	h.model = h.model.between(0, h.log.Bounds().End)
	return h.checkBounds(h.log.Bounds())
}

func (h *history) checkBounds(b local.Bounds) error {
	if b.Start < h.purged || b.Start > h.dropped || b.End < h.durable || b.End > h.model.end() {
		return fmt.Errorf("the log is %+v; want a start in [%d, %d] and an end in [%d, %d]", b, h.purged, h.dropped, h.durable, h.model.end())
	}
	return nil
}

func (h *history) checkCut(disk *memfs.FS) error {
	if _, err := local.TopicID(disk, dir); err != nil {
		if errors.Is(err, os.ErrNotExist) && h.durable == 0 && h.purged == 0 {
			return nil
		}
		return err
	}
	l, err := local.Open(poolOn(disk), dir, tight, quiet)
	if err != nil {
		return err
	}
	if err := errors.Join(h.checkBounds(l.Bounds()), h.model.checkBatches(l)); err != nil || h.fillsDisk {
		return err
	}
	return h.model.checkState(l)
}

func TestPowerCutAtEveryWrite(t *testing.T) {
	seeds := uint64(15)
	if os.Getenv("FIRN_TEST_FULL") == "1" {
		seeds = 1000
	}
	synctest.Test(t, func(t *testing.T) {
		for seed := range seeds {
			h := history{fillsDisk: seed%3 == 2}
			if err := h.run(seed, 70); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
	})
}

func TestTheCheckerNoticesAMissingFsync(t *testing.T) {
	for name, skipped := range map[string]memfs.Op{
		"batches":    {Kind: memfs.Sync, Path: "*" + segment.LogSuffix},
		"snapshot":   {Kind: memfs.Sync, Path: "*.snapshot.tmp"},
		"checkpoint": {Kind: memfs.Sync, Path: "checkpoint.json.tmp"},
		"directory":  {Kind: memfs.SyncDir, Path: "orders-0"},
		"parent":     {Kind: memfs.SyncDir, Path: "/"},
	} {
		synctest.Test(t, func(t *testing.T) {
			for seed := range uint64(10) {
				h := history{skips: func(op memfs.Op) bool { return matches(op, skipped.Kind, skipped.Path) }}
				if h.run(seed, 70) != nil {
					return
				}
			}
			t.Errorf("every history passes without the fsync of the %s", name)
		})
	}
}
