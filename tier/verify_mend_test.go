package tier

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/producer"
	"github.com/firn/firn/tier/internal/segment"
)

// scrubOnce has the scrub make a pass, and waits for what that sets off.
func (r *rig) scrubOnce() {
	r.t.Helper()
	before := r.engine.Stats().BucketScrubs
	r.engine.SetBucketScrub(time.Second, 0)
	for range 100 {
		if pass(time.Second); r.engine.Stats().BucketScrubs > before {
			r.engine.SetBucketScrub(0, 0)
			settle()
			return
		}
	}
	r.t.Fatalf("the scrub does not come to an end: %+v", r.engine.Faults())
}

func (r *rig) wounds() []Damage { return r.engine.Faults().Damage[orders] }

// expectMended checks that the bucket alone serves the whole log again.
func (r *rig) expectMended(how string, mends int64) {
	r.t.Helper()
	if damage, stats := r.wounds(), r.engine.Stats(); len(damage) > 0 || stats.BucketMends != mends {
		r.t.Fatalf("%s: %d mended, and %+v is left\n%s", how, stats.BucketMends, damage, r.warnings.String())
	}
	r.makeCold()
	r.expectSound(how)
	r.verify()
}

// fuse makes one object of the segments in [from, to), as merging does.
func (r *rig) fuse(from, to int64, keep func(record.Batch) bool, compaction *manifest.Compaction) (key string) {
	r.t.Helper()
	rw, err := r.log.beginRewrite(r.t.Context())
	r.must(err)
	defer rw.end()
	b, swap := rw.build(from, math.MaxInt32), manifest.Swap{}
	defer b.Close()
	var producers []byte
	for e, err := range rw.segments(from) {
		if r.must(err); e.Base >= to {
			break
		}
		s, err := rw.open(e)
		r.must(err)
		r.must(rw.read(s, func(batch record.Batch) error {
			if keep != nil && !keep(batch) {
				return nil
			}
			return b.Add(batch)
		}))
		swap.Old, producers = append(swap.Old, e), s.Meta.Producers
	}
	made, err := b.Store(rw.ctx, r.log.view().hot.Aborts(), producers)
	r.must(err)
	swap.New = manifest.Entries{made}
	r.must(rw.exchange(manifest.Exchange{Swaps: []manifest.Swap{swap}, Compaction: compaction}))
	return r.dirs[orders] + made.Log()
}

func TestTheScrubMendsEachKindOfObjectFromTheLeader(t *testing.T) {
	for kind, e := range exhibits {
		for how, harm := range harms {
			simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
				r.fill(e.batches)
				r.roll()
				pass(time.Minute)
				key := e.key(r)
				r.spoil(key, harm)
				r.scrubOnce()
				r.expectMended(kind+", "+how, 1)
				equal(t, "the log names it", r.warnedOf(path.Base(key)), true)
				equal(t, "it is left in the bucket", r.object(key) != nil, false)
			})
		}
	}
}

// The leader has other segments than the one that uploaded, and the transactions and
// producers of an index have to be worked out in the middle of one.
func TestAnotherLeaderMendsWithTheSameTransactionsAndProducers(t *testing.T) {
	for seed := range seeds(20, 500) {
		random := rand.New(rand.NewPCG(seed, 0))
		steps := make([]int, 10+random.IntN(30))
		for i := range steps {
			steps[i] = random.IntN(9)
		}
		simulatePair(t, tiered, func(t *testing.T, first, second *rig) {
			second.cfg.SegmentBytes = 100 + random.Int64N(2000)
			second.log.Configure(second.cfg)
			first.configure(Keep)
			open := map[int64]bool{}
			for _, step := range slices.Concat(steps, []int{6, 7, 8}) {
				if id := int64(step % 3); step < 6 && (step < 3 || !open[id]) {
					first.append(within(id))
					open[id] = true
				} else if open[id] {
					first.mark(record.Marker{ProducerID: id, Commit: step < 6})
					open[id] = false
				}
			}
			first.fill(1)
			second.catchUp(first)
			first.configure(Upload)
			first.roll()
			settle()
			first.mirror()
			second.takeOver(first)
			settle()

			keys := second.keys([]string{".log", ".meta"}[seed%2])
			key := keys[random.IntN(len(keys))]
			origin, _ := manifest.ParseName(path.Base(key))
			before := second.indexAt(origin.Base)
			second.spoil(key, removed)
			second.scrubOnce()
			second.expectMended(fmt.Sprint("seed ", seed), 1)
			second.checkStable(0, 200)
			equal(t, "the aborts and producers in the index", second.indexAt(origin.Base), before)
		})
	}
}

// indexAt describes the one index that begins at base.
func (r *rig) indexAt(base int64) string {
	r.t.Helper()
	keys := slices.DeleteFunc(r.keys(fmt.Sprintf("/%020d.", base)), func(key string) bool { return !strings.HasSuffix(key, ".meta") })
	equal(r.t, "indexes", len(keys), 1)
	meta, err := segment.DecodeMeta(keys[0], r.object(keys[0]))
	r.must(err)
	state, err := producer.Restore(meta.Producers)
	r.must(err)
	var open []string
	for _, p := range state.Describe() {
		open = append(open, fmt.Sprint(p.ID, p.First))
	}
	slices.Sort(open)
	return fmt.Sprint(meta.End, meta.Blocks, meta.Aborts, open)
}

func TestAnObjectWhoseHeadIsEvictedIsMendedFromBothTiers(t *testing.T) {
	for name, fill := range map[string]func(*rig, int){"in one block": (*rig).fill, "in several": (*rig).fillBlocks} {
		for how, harm := range map[string]func([]byte) []byte{"flipped": flipAt(-10), "cut": func(data []byte) []byte { return data[:len(data)*3/4] }} {
			simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
				fill(r, 6)
				r.roll()
				settle()
				key := r.fuse(0, r.end(), nil, nil)
				settle()
				equal(t, "evicted", r.log.Evict(r.end()/2), true)
				r.spoil(key, harm)
				r.scrubOnce()
				r.expectMended(name+", "+how, 1)
			})
		}
	}
}

func TestAConsumerSetsOffTheRepairWithNoScrub(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.fill(6)
		r.roll()
		settle()
		key := r.fuse(0, r.end(), nil, nil)
		settle()
		r.log.Evict(6)
		r.spoil(key, harms["flipped"])
		equal(t, "the evicted records come", r.await(0, 30*time.Second), true)
		equal(t, "objects that are still reported", len(r.engine.Faults().Unreadable[orders]), 0)
		settle()
		r.expectMended("after a read", 1)
	})
}

func TestTheDiskKeepsItsCopyUntilTheBucketsIsSound(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.fill(6)
		r.roll()
		settle()
		key := r.keys(".log")[2]
		r.spoil(key, harms["flipped"])
		r.inject(failing("put", ".log", errDown))
		r.scrubOnce()
		for _, when := range []string{"at once", "after a crash"} {
			r.log.Evict(math.MaxInt64)
			equal(t, when+": the first offset on disk", r.offsets().LocalStart, 4)
			equal(t, when+": what retention may evict", r.log.Layout().Evictable, 4)
			if d := r.wounds(); len(d) != 1 || d[0].Key != key || d[0].From != 4 || d[0].To != 6 || !d[0].Holding {
				t.Fatalf("%s: %+v", when, d)
			}
			r.kill()
			r.start()
			settle()
		}
		r.inject(nil)
		pass(2 * holdingLook)
		r.expectMended("once the store takes it", 1)
	})
}

func TestARepairThatTheStoreSpoilsIsMadeAgain(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.fill(3)
		r.roll()
		settle()
		r.spoil(r.keys(".log")[0], removed)
		known, spoilt := r.keys(".log"), false
		r.inject(func(op, key string) error {
			if op == "get" && strings.HasSuffix(key, ".log") && r.objects[key] != nil && !slices.Contains(known, key) && !spoilt {
				r.objects[key], spoilt = flipAt(-1)(slices.Clone(r.objects[key])), true
			}
			return nil
		})
		r.log.suspect(0)
		for range 1000 {
			r.log.Evict(math.MaxInt64)
			pass(5 * latency)
		}
		r.expectMended("at the second try", 2)
	})
}

func TestWhatTheDiskHasOnlyPartOfIsKeptUntilTheRestIsGivenUp(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.fill(6)
		r.roll()
		settle()
		key := r.fuse(0, r.end(), nil, nil)
		settle()
		r.log.Evict(6)
		r.spoil(key, removed)
		r.scrubOnce()
		equal(t, "anything is evicted", r.log.Evict(math.MaxInt64), false)
		mentions(t, r.wounds()[0].Unmended, "only the offsets from 6 on")

		r.deleteBefore(6)
		pass(2 * holdingLook)
		r.expectMended("from the log start", 1)
	})
}

func TestWhatNoDiskHasIsReportedUntilItIsPutBack(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.mould(1, 4)
		key := r.keys(".log")[1]
		sound := r.object(key)
		r.spoil(key, harms["truncated"])
		r.scrubOnce()
		d := r.wounds()
		if len(d) != 1 || d[0].Key != key || d[0].Holding {
			t.Fatalf("got %+v", d)
		}
		is(t, "the reason", d[0].Unmended, errNoCopy)
		r.fill(2)
		r.makeCold()
		r.scrubOnce()
		equal(t, "times that it is counted", r.engine.Stats().BucketDamageFound, 1)

		r.overwrite(key, sound)
		pass(2 * longestLook)
		r.expectMended("by hand", 0)
	})
}

func TestSuspicionOfAnEvictedObjectHoldsUpNoEviction(t *testing.T) {
	simulate(t, segmentPerBatch(), func(_ *testing.T, r *rig) {
		r.mould(1, 2)
		r.inject(failing("get", r.keys(".log")[0], errDown))
		r.log.suspect(0)
		r.fill(2)
		r.makeCold()
	})
}

// allRead lets a leader write compaction's state.
type allRead struct{ Catalog }

func (allRead) AllRead(string, int) bool { return true }

func TestACompactedObjectIsNeverReplacedByTheUncompactedCopy(t *testing.T) {
	for _, suffix := range []string{".log", ".meta"} {
		simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
			r.fill(6)
			r.roll()
			settle()
			r.engine.catalog = allRead{r.link}
			// The object's first offsets are deleted, so that its size proves nothing either.
			key := r.fuse(0, 8, func(b record.Batch) bool { return b.BaseOffset() != 4 }, &manifest.Compaction{Gaps: 8, Clean: 8})
			r.deleteBefore(2)
			r.spoil(strings.TrimSuffix(key, ".log")+suffix, removed)
			r.scrubOnce()
			if d := r.wounds(); len(d) != 1 || d[0].Holding || r.engine.Stats().BucketMends > 0 {
				t.Fatalf("got %+v, and %d mended", d, r.engine.Stats().BucketMends)
			}
			r.makeCold()
		})
	}
}

func TestADeposedLeaderAccusesAndMendsNothing(t *testing.T) {
	simulatePair(t, segmentPerBatch(), func(t *testing.T, old, next *rig) {
		old.fill(6)
		next.catchUp(old)
		old.roll()
		settle()
		next.elect() // The old one does not hear of it.
		settle()
		next.deleteBefore(6)
		old.scrubOnce()
		if stats := old.engine.Stats(); stats.BucketDamageFound+stats.BucketMends > 0 {
			t.Fatalf("got %+v", old.wounds())
		}
		next.expectSound("afterwards")
	})
}

func TestAManifestThatIsLostBeforeItIsReadBackIsWrittenAgain(t *testing.T) {
	for how, harm := range harms {
		simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
			r.fill(3)
			settle()
			done := false
			r.inject(func(op, key string) error {
				if op == "get" && strings.Contains(key, manifest.Stem) && !done {
					if r.objects[key], done = harm(slices.Clone(r.objects[key])), true; r.objects[key] == nil {
						delete(r.objects, key)
					}
				}
				return nil
			})
			r.roll()
			settle()
			r.expectMended(how, 1)
		})
	}
}
