package tier

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/vfs"
)

// lostCluster has come further than restoredCluster will for a while.
var (
	lostCluster     = Cluster{ID: clusterID, Revision: Revision{Topics: 70, Latest: 90}}
	restoredCluster = Cluster{ID: clusterID, Generation: 1, Revision: Revision{Topics: 3, Latest: 4}}
)

func (c Cluster) where(k Keeping) Cluster {
	c.Keeping = k
	return c
}

// startOn runs a broker's storage on two log dirs, and kills it. It returns the disk that is left.
func startOn(t *testing.T, disk *memfs.FS, c Cluster, do func(*Engine)) (*memfs.FS, error) {
	t.Helper()
	link := &link{cloud: newCloud(t)}
	e, err := Open(Config{NodeID: 1, Dirs: []string{"/a", "/b"}, FS: disk, Store: link, CacheBytes: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	if err = e.Join(c, link); err == nil && do != nil {
		do(e)
	}
	left := disk.AfterKill()
	_ = e.Close(0)
	return left, err
}

func mustStartOn(t *testing.T, disk *memfs.FS, c Cluster, do func(*Engine)) *memfs.FS {
	t.Helper()
	left, err := startOn(t, disk, c, do)
	if err != nil {
		t.Fatal(err)
	}
	return left
}

// hadSeen checks what an inventory says that the directories saw last.
func hadSeen(t *testing.T, want era) func(*Engine) {
	return func(e *Engine) {
		t.Helper()
		stock, err := e.Inventory(t.Context(), tiered, nil)
		equal(t, "the inventory's error", err, nil)
		equal(t, "what the directories had seen", era{stock.Generation, stock.Topics}, want)
	}
}

func TestOnlyAnAwaitedBrokerBringsDirectoriesFromBeforeARestore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := mustStartOn(t, memfs.New(), lostCluster, nil)
		reported := mustStartOn(t, old.AfterKill(), restoredCluster.where(Awaited), nil)
		settled := mustStartOn(t, reported.AfterKill(), restoredCluster.where(Kept), (*Engine).Reconciled)
		unmounted := old.AfterKill()
		equal(t, "the removal's error", unmounted.RemoveAll("/b"), nil)
		rolledBack := restoredCluster.where(Kept)
		rolledBack.Revision.Topics--

		for _, c := range []struct {
			disk    *memfs.FS
			cluster Cluster
			refusal string
		}{
			{old, restoredCluster, "--keep-disks"},
			{old, restoredCluster.where(Kept), "earlier copy"},
			{reported, restoredCluster, "has given them up"},
			{reported, lostCluster, "which a restore has replaced"},
			{settled, lostCluster, "which a restore has replaced"},
			{settled, rolledBack, "restored from a backup"},
			{memfs.New(), restoredCluster.where(Awaited), "firn cluster remove 1"},
			{unmounted, restoredCluster.where(Awaited), "log dir /b is empty"},
		} {
			disk := c.disk.AfterKill()
			disk.Intercept(func(op memfs.Op) error {
				if op.Mutates() && op.Kind != memfs.Mkdir {
					t.Errorf("%q: %s %s", c.refusal, op.Kind, op.Path)
				}
				return nil
			})
			_, err := startOn(t, disk, c.cluster, nil)
			mentions(t, err, c.refusal)
		}

		// What they had seen outlasts any number of restores, until one of them has settled.
		next := Cluster{ID: clusterID, Generation: 2, Keeping: Awaited, Revision: Revision{Topics: 2, Latest: 2}}
		mustStartOn(t, old, next, hadSeen(t, era{0, 70}))
		mustStartOn(t, reported, next, hadSeen(t, era{0, 70}))
		mustStartOn(t, settled, next, hadSeen(t, era{1, 3}))
	})
}

func TestAKeptBrokersFirstStartMayEndAnywhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, awaited := mustStartOn(t, memfs.New(), lostCluster, nil), restoredCluster.where(Awaited)
		for steps, whole := 0, false; !whole; steps++ {
			disk, left := old.AfterKill(), steps
			disk.Intercept(func(op memfs.Op) error {
				if op.Mutates() && op.Kind != memfs.Mkdir {
					if left--; left < 0 {
						return errDead
					}
				}
				return nil
			})
			killed, err := startOn(t, disk, awaited, nil)
			whole = err == nil
			for _, remains := range []*memfs.FS{killed.AfterKill(), loseAll(killed)} {
				again := mustStartOn(t, remains, awaited, hadSeen(t, era{0, 70}))
				mustStartOn(t, loseAll(again), restoredCluster.where(Kept), nil)
			}
		}
	})
}

func TestAStopForARollbackDoesNotBringBackTheOldGenerationsRevisions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := mustStartOn(t, memfs.New(), lostCluster, nil)
		mustStartOn(t, disk, restoredCluster.where(Awaited), func(e *Engine) { e.failOn(remote.ErrRolledBack) })
		mustStartOn(t, disk.AfterKill(), restoredCluster.where(Awaited), nil) // It has what Close wrote.
	})
}

// keep kills the broker, and starts it after a restore that has chosen that state for its log.
func (r *rig) keep(state State, known bool) (Holding, error) {
	r.t.Helper()
	cfg := r.engine.cfg
	r.kill()
	r.link = &link{cloud: r.cloud}
	cfg.FS, cfg.Store = r.disk, r.link
	var err error
	r.engine, err = Open(cfg)
	r.must(err)
	r.must(r.engine.Join(restoredCluster.where(Awaited), r.link))
	stock, err := r.engine.Inventory(r.t.Context(), r.cfg, func(ID) (State, bool) { return state, known })
	return stock.Logs[0], err
}

func (h Holding) String() string {
	return fmt.Sprintf("start %d, [%d, %d) in epoch %d, manifest %d", h.Start, h.Base, h.End, h.LastEpoch, h.Pointer.Sequence)
}

func (r *rig) expectKept(state State, known bool, want string) {
	r.t.Helper()
	h, err := r.keep(state, known)
	r.must(err)
	equal(r.t, "the holding", h.String(), want)
}

func TestAnInventoryKnowsTheLogStartAndMakesTheTailDurable(t *testing.T) {
	local := tiered
	local.Tiering = Keep
	simulate(t, local, func(t *testing.T, r *rig) {
		r.fill(8)
		_, err := r.log.DeleteBefore(t.Context(), 7)
		r.must(err)
		settle()
		_, err = r.log.DeleteBefore(t.Context(), 9) // No segment goes.
		r.must(err)
		settle()
		r.fill(3)
		const want = "start 9, [6, 22) in epoch 1, manifest 0"
		r.expectKept(State{}, true, want)
		r.disk = loseAll(r.disk)
		r.expectKept(State{}, true, want)

		r.must(vfs.Replace(r.disk, logDirPath+"/orders-0/start.json", []byte(`{"version":1,"crc32c":5,"start":21}`)))
		r.expectKept(State{}, true, strings.Replace(want, "start 9", "start 0", 1))
	})
}

func TestAnInventoryFindsTheObjectsOfALogThatNoDescriptionShows(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(3)
		r.makeCold()
		r.fill(1)
		r.inject(storeDown)
		_, err := r.keep(State{}, false)
		equal(t, "a store that is down is not an empty one", errors.Is(err, errDown), true)
		r.expectKept(r.state(orders), true, "start 0, [6, 8) in epoch 1, manifest 1")
		r.inject(nil)
		r.expectKept(State{}, false, "start 0, [6, 8) in epoch 1, manifest 1")
	})
}

// keepOnly restarts the broker with so many bytes left of its first segment.
func (r *rig) keepOnly(bytes int64) {
	r.crash(func(disk *memfs.FS) *memfs.FS {
		left, path := disk.AfterKill(), logDirPath+"/orders-0/00000000000000000000.log"
		data, err := left.ReadFile(path)
		r.must(err)
		r.must(vfs.Replace(left, path, data[:bytes]))
		return left
	})
	r.must(r.boot())
}

func TestAnInventoryShowsTheEpochsThatALeaderSkippedAsItCommitted(t *testing.T) {
	// Each begins with four records of epoch 1, none committed, in a log that leads in epoch 3.
	for name, c := range map[string]struct {
		then func(*rig)
		want int32
	}{
		"with nothing committed": {func(*rig) {}, 0},
		"with all committed":     {func(r *rig) { r.replicated(Alone) }, 3},
		"with its own record left uncommitted, in a later term": {func(r *rig) {
			r.fill(1)
			r.depose()
			r.update(true)
			r.replicated(2)
		}, 4},
		"with only an older epoch's records committed": {func(r *rig) {
			r.fill(1)
			r.depose()
			r.depose()
			r.update(true)
			r.replicated(2)
		}, 5},
		"with only those, and the later ones lost since": {func(r *rig) {
			first := r.bytesFrom(0)
			r.fill(1)
			r.depose()
			r.depose()
			r.update(true)
			r.replicated(2)
			r.keepOnly(first)
		}, 3},
		"with its own record committed": {func(r *rig) {
			r.fill(1)
			r.replicated(Alone)
		}, 0},
		"with those records lost since": {func(r *rig) {
			r.replicated(Alone)
			r.keepOnly(0)
		}, 0},
		"on a full disk": {func(r *rig) {
			r.disk.Intercept(func(memfs.Op) error { return syscall.ENOSPC })
			r.replicated(Alone)
			r.disk.Intercept(nil)
			equal(r.t, "the high watermark", r.offsets().HighWatermark, 4)
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, untiered(), func(t *testing.T, r *rig) {
				r.replicated(0)
				r.fill(2)
				r.depose()
				r.depose()
				r.update(true)
				settle()
				process, synced := r.engine, counting(r.disk, memfs.Sync, memfs.SyncDir)
				if c.then(r); c.want > 0 && r.engine == process {
					equal(t, "fsyncs", synced.Load(), 0)
				}
				h, err := r.keep(State{}, true)
				r.must(err)
				equal(t, "the next epoch", h.NextEpoch, c.want)
			})
		})
	}
}

// It lacks those epochs only because it is behind. Its word would void every better copy.
func TestAFollowerThatIsCatchingUpShowsNoEpochsAsSkipped(t *testing.T) {
	simulatePair(t, untiered(), func(t *testing.T, leader, f *rig) {
		for range 3 {
			leader.fill(2)
			leader.elect()
		}
		f.update(false)
		_, err := f.fetch(leader, 1)
		f.must(err)
		h, err := f.keep(State{}, true)
		f.must(err)
		equal(t, "its end", h.End, 2)
		equal(t, "the next epoch", h.NextEpoch, 0)
	})
}

func TestAPlainChangeOfLeaderWritesNothing(t *testing.T) {
	simulate(t, untiered(), func(t *testing.T, r *rig) {
		r.replicated(0)
		r.fill(2)
		settle()
		r.disk.Intercept(func(op memfs.Op) error {
			if op.Mutates() {
				t.Errorf("%s %s", op.Kind, op.Path)
			}
			return nil
		})
		r.elect() // It commits what the last leader wrote.
		r.depose()
		r.elect() // It finds nothing to commit.
		settle()
		equal(t, "the high watermark", r.offsets().HighWatermark, 4)
		r.disk.Intercept(nil)
	})
}

func TestAnInventoryHoldsALogAgainstTheRestoredManifest(t *testing.T) {
	// Each begins where the first leader has committed manifest 1, up to offset 6, and gone on to
	// store manifest 2, up to 12. Spare is a replica that had offsets up to 8.
	for name, test := range map[string]func(r *rig, spare *memfs.FS, second Pointer){
		"a log that is behind it counts as restarted": func(r *rig, spare *memfs.FS, second Pointer) {
			r.disk = spare
			r.expectKept(State{Pointer: second}, true, "start 0, [12, 12) in epoch 1, manifest 2")
		},
		"a later leader's other records outrank it": func(r *rig, spare *memfs.FS, second Pointer) {
			r.leadUncleanly(spare, 5)
			r.expectKept(State{Pointer: second}, true, "start 0, [0, 18) in epoch 2, manifest 1")
		},
		"even if they are fewer": func(r *rig, spare *memfs.FS, second Pointer) {
			r.leadUncleanly(spare, 1)
			r.expectKept(State{Pointer: second}, true, "start 0, [0, 10) in epoch 2, manifest 1")
		},
		"but not if a leader after that wrote it": func(r *rig, spare *memfs.FS, second Pointer) {
			r.leadUncleanly(spare, 5)
			second.Manifest = strings.Replace(second.Manifest, "manifest.1.", "manifest.3.", 1)
			r.expectKept(State{Pointer: second}, true, "start 0, [12, 12) in epoch 1, manifest 2")
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, tiered, func(t *testing.T, r *rig) {
				r.fill(4)
				settle()
				spare := r.disk.AfterKill()
				r.inject(failing("pointer", "", errDown))
				r.fill(3)
				settle()
				highest, err := r.engine.bucket.Highest(t.Context(), r.log.objects)
				r.must(err)
				test(r, spare, pointerTo(highest.Manifest))
			})
		})
	}
}

// leadUncleanly has another disk lead in the next epoch and take some batches, with no upload.
func (r *rig) leadUncleanly(disk *memfs.FS, batches int) {
	r.kill()
	r.disk, r.cfg.Tiering, r.cfg.SegmentBytes = disk, Keep, math.MaxInt32
	r.start()
	r.fill(batches)
}
