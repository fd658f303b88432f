package tier

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/memfs"
)

func compactionSeeds(short, full uint64) uint64 {
	if os.Getenv("FIRN_TEST_FULL") == "1" {
		return full
	}
	return short
}

// writer makes batches of a few keys, from a few idempotent producers. What records
// they hold depends on its seed alone.
type writer struct {
	random *rand.Rand
	keys   int
	last   map[int64]record.Batch
}

func newWriter(seed uint64) *writer {
	random := rand.New(rand.NewPCG(seed, 1))
	return &writer{random: random, keys: 2 + random.IntN(20), last: map[int64]record.Batch{}}
}

func (w *writer) next(codec record.Codec) record.Batch {
	records := make([]record.Record, 1+w.random.IntN(4))
	for i := range records {
		records[i] = record.Record{Timestamp: time.Now().UnixMilli() + w.random.Int64N(1000), Key: []byte{'a' + byte(w.random.IntN(w.keys))}}
		if n := w.random.IntN(40); n >= 10 {
			records[i].Value = []byte(strings.Repeat("v", n-10))
		}
		if w.random.IntN(4) == 0 {
			records[i].Headers = []record.Header{{Key: "n", Value: fmt.Append(nil, w.random.Int())}}
		}
	}
	id := w.random.Int64N(8) - 4
	if id < 0 {
		return record.Build(codec, nil, records...)
	}
	p := &record.Producer{ID: id}
	if last := w.last[id]; last != nil {
		p.Sequence = last.LastSequence() + 1
	}
	w.last[id] = record.Build(codec, p, records...)
	return w.last[id]
}

// verifyState checks what a leader knows besides its records.
func (w *writer) verifyState(r *rig) {
	r.t.Helper()
	start := r.offsets().Start
	for id, last := range w.last {
		if last.BaseOffset() >= start {
			a, err := r.log.Append(slices.Clone(last), time.Now())
			if err != nil || a.Base != last.BaseOffset() {
				r.t.Fatalf("the last batch of producer %d is taken for one at %d, not %d: %v", id, a.Base, last.BaseOffset(), err)
			}
		}
	}
	for _, batch := range r.batches {
		if start == 0 && r.log.EpochAt(batch.BaseOffset()) != batch.LeaderEpoch() {
			r.t.Fatalf("offset %d has epoch %d, want %d", batch.BaseOffset(), r.log.EpochAt(batch.BaseOffset()), batch.LeaderEpoch())
		}
	}
}

// compactAnyhow compacts with any size of key map. Faults are for the caller to expect.
func (r *rig) compactAnyhow(random *rand.Rand) error {
	c := r.cleaning()
	c.KeyBytes = []int64{0, 200, 1 << 20}[random.IntN(3)]
	if err := r.log.Compact(context.Background(), c); !errors.Is(err, errNotCompactable) {
		return err
	}
	return nil
}

func TestWhatIsLeftDependsOnlyOnTheRecords(t *testing.T) {
	for seed := range compactionSeeds(5, 50) {
		var first []int64
		for variant := range uint64(5) {
			random, cfg := rand.New(rand.NewPCG(seed, 2+variant)), compacted
			cfg.SegmentBytes = 200 << random.IntN(5)
			simulate(t, cfg, func(t *testing.T, r *rig) {
				w := newWriter(seed)
				for range 40 {
					r.append(w.next(record.Codec(variant)))
					if random.IntN(8) > 0 {
						continue
					}
					synctest.Wait()
					r.disk.CutAt(1 + random.IntN(80))
					_ = r.compactAnyhow(random)
					r.kill()
					r.start()
				}
				r.roll()
				r.must(r.compactAnyhow(random))
				r.verifyCompacted()
				w.verifyState(r)
				var left []int64
				for _, one := range r.consume(0) {
					left = append(left, one.Offset)
				}
				if variant == 0 {
					first = left
				} else if !slices.Equal(left, first) {
					t.Fatalf("seed %d, variant %d: offsets %v are left, and in the first %v", seed, variant, left, first)
				}
			})
		}
	}
}

func TestAPowerCutOrAFaultAtEveryWriteOfACompaction(t *testing.T) {
	for seed := range compactionSeeds(1, 4) {
		for n, reached := 1, true; reached; n++ {
			for _, strike := range []string{"power cut", "kill, then power cut", "fault"} {
				simulate(t, compacted, func(t *testing.T, r *rig) {
					defer func() {
						if t.Failed() {
							t.Logf("seed %d, %s at write %d", seed, strike, n)
						}
					}()
					reached = strikeCompaction(r, seed, strike, n)
				})
			}
		}
	}
}

// strikeCompaction reports whether a compaction that drops values and tombstones has
// an n-th write to strike at.
func strikeCompaction(r *rig, seed uint64, strike string, n int) bool {
	w := newWriter(seed)
	r.agree(Alone)
	for i := range 16 {
		if r.append(w.next(record.None)); i == 8 {
			r.compact()
			pass(tombstoneAge)
		}
	}
	r.roll()
	c, luck := r.cleaning(), seed<<16|uint64(n)
	cut := func(disk *memfs.FS) *memfs.FS { return disk.AfterPowerCut(luck) }
	if left := n; strike == "fault" {
		r.disk.Intercept(func(op memfs.Op) error {
			if op.Mutates() {
				if left--; left == 0 && op.Kind != memfs.Sync && op.Kind != memfs.SyncDir {
					return errors.New("a passing fault")
				}
			}
			return nil
		})
	} else {
		r.disk.CutAt(n)
	}
	before := r.disk.Mutations()
	_ = r.log.Compact(context.Background(), c)
	reached := r.disk.Mutations()-before >= n
	r.disk.Intercept(nil)

	switch strike {
	case "fault":
		r.verifyCompacted()
		_, err := r.log.DeleteBefore(context.Background(), r.end()/3)
		r.must(err)
		synctest.Wait()
	case "kill, then power cut":
		r.kill()
		r.start()
		r.compact()
	}
	r.crash(cut)
	r.start()
	r.verifyCompacted()
	w.verifyState(r)
	r.compact()
	r.verifyCompacted()
	equal(r.t, "files left over", len(r.files(ordersDir, ".tmp"))+len(r.files(ordersDir, ".swap")), 0)
	return reached
}

// trio is three replicas that copy, compact and fail, each in its own time.
type trio struct {
	*writer
	replicas [3]*rig // the first leads
	reported map[*rig]int64
	backups  map[*rig]*memfs.FS
	purged   bool
}

func (c *trio) fetch(follower *rig) {
	leader := c.replicas[0]
	follower.update(false)
	if tail, err := follower.fetch(leader, 500); err == nil {
		c.reported[follower] = tail.Compacted
		leader.agree(min(c.reported[c.replicas[1]], c.reported[c.replicas[2]]))
	}
	synctest.Wait()
}

func (c *trio) restart(follower *rig, remains func(*memfs.FS) *memfs.FS) {
	follower.crash(remains)
	follower.must(follower.boot())
}

func (c *trio) step() {
	leader, i := c.replicas[0], 1+c.random.IntN(2)
	follower, anyone := c.replicas[i], c.replicas[c.random.IntN(3)]
	switch n := c.random.IntN(100); {
	case n < 25:
		leader.append(c.next(record.Codec(c.random.IntN(5))))
	case n < 55:
		c.fetch(follower)
	case n < 78:
		anyone.roll()
		anyone.must(anyone.compactAnyhow(c.random))
	case n < 85:
		pass(tombstoneAge / 2)
	case n < 90:
		follower.catchUp(leader)
		follower.takeOver(leader)
		c.replicas[0], c.replicas[i], c.reported = follower, leader, map[*rig]int64{}
		follower.verifyCompacted()
		c.verifyState(follower)
	case n < 93:
		follower.disk.CutAt(1 + c.random.IntN(40))
		_ = follower.compactAnyhow(c.random)
		c.restart(follower, func(disk *memfs.FS) *memfs.FS { return disk.AfterPowerCut(c.random.Uint64()) })
	case n < 94:
		c.restart(follower, func(*memfs.FS) *memfs.FS { return memfs.New() })
	case n < 97 && c.backups[follower] != nil:
		c.restart(follower, func(*memfs.FS) *memfs.FS { return c.backups[follower] })
		delete(c.backups, follower)
	case n < 99:
		synctest.Wait()
		c.backups[follower] = follower.disk.AfterKill()
	case c.random.IntN(2) == 0:
		_, err := leader.log.DeleteBefore(context.Background(), c.random.Int64N(1+leader.end()/2))
		leader.must(err)
	}
	f, _ := leader.log.ReadUncommitted(leader.end(), 0, false)
	c.purged = c.purged || f.Compaction.Purged > 0
}

func TestNoReplicaBringsADeletedKeyBack(t *testing.T) {
	var purged, begunAgain int
	for seed := range compactionSeeds(12, 100) {
		simulate(t, compacted, func(t *testing.T, r *rig) {
			c := trio{writer: newWriter(seed), replicas: [3]*rig{r, r.peer(), r.peer()}, reported: map[*rig]int64{}, backups: map[*rig]*memfs.FS{}}
			defer func() {
				for _, r := range c.replicas {
					if r.kill(); r.warnedOf("tombstones that it never got") {
						begunAgain++
					}
				}
				if t.Failed() {
					t.Logf("seed %d", seed)
				}
			}()
			for range 250 {
				c.step()
			}
			if c.purged {
				purged++
			}

			// The topic goes back to being tiered, gaps and all, under each leader in turn.
			for _, r := range c.replicas[1:] {
				r.catchUp(c.replicas[0])
			}
			for i, r := range c.replicas {
				r.cfg.Compact = false
				if r.configure(Upload); i > 0 {
					r.catchUp(c.replicas[i-1])
					r.takeOver(c.replicas[i-1])
				}
				r.append(c.next(record.None))
				r.verifyCompacted()
				if i == int(seed%3) {
					r.makeCold()
					r.verifyCompacted()
				}
			}
		})
	}
	if purged == 0 || begunAgain == 0 {
		t.Errorf("%d histories dropped a tombstone, and %d replicas missed one", purged, begunAgain)
	}
}
