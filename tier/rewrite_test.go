package tier

import (
	"context"
	"errors"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
)

// shelved returns the segments of the manifest that the log has read.
func (r *rig) shelved() (all manifest.Entries) {
	r.t.Helper()
	for e, err := range r.log.view().manifest.Entries.Segments(0, r.engine.bucket.Pages(r.t.Context(), r.log.objects)) {
		r.must(err)
		all = append(all, e)
	}
	return all
}

func (r *rig) rewrite() *rewrite {
	r.t.Helper()
	rw, err := r.log.beginRewrite(r.t.Context())
	r.must(err)
	return rw
}

// joined stores the merge of run, and returns the exchange that would commit it.
func (r *rig) joined(rw *rewrite, run manifest.Entries) manifest.Exchange {
	r.t.Helper()
	merged, err := rw.merge(run)
	r.must(err)
	return manifest.Exchange{Swaps: []manifest.Swap{{Old: run, New: manifest.Entries{merged}}}}
}

func (r *rig) join(run manifest.Entries) {
	r.t.Helper()
	rw := r.rewrite()
	defer rw.end()
	r.must(rw.exchange(r.joined(rw, run)))
	pass(10 * latency) // The log reads the manifest back.
}

func (r *rig) wantTidy() {
	r.t.Helper()
	if settle(); len(r.orphans()) > 0 || len(r.files(logDirPath, ".deleted")) > 0 {
		r.t.Fatalf("the bucket has the orphans %q, and the disk %q", r.orphans(), r.files(logDirPath, ".deleted"))
	}
}

func TestSegmentsAreReplacedWithinPages(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.longLog()
		r.start()
		settle()
		r.join(r.shelved()[100:150])
		r.join(r.shelved()[60:120])
		r.wantTidy()
		equal(t, "segments", len(r.shelved()), 400-49-59)
		r.verify()

		// A survey counts what is beneath the pages, and still tells one orphan from that.
		r.stop()
		r.locked(func() { r.objects[r.dirs[orders]+manifest.SegmentName(400, 0)+".log"] = []byte("x") })
		r.start()
		r.wantTidy()
		pages := 0
		r.inject(func(op, key string) error {
			if op == "get" && strings.HasPrefix(path.Base(key), "page.") {
				pages++
			}
			return nil
		})
		r.elect()
		r.wantTidy()
		r.locked(func() { equal(t, "pages read by surveys of a tidy log", pages, 0) })
		r.must(r.log.Status().Err)
	})
}

func TestTheSweepSparesARewriteAndUploadsDoNotWaitForIt(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.fill(10)
		r.makeCold()
		rw := r.rewrite()
		x := r.joined(rw, r.shelved())
		for range 2 {
			pass(7 * time.Hour) // Past the routine survey.
			r.fill(2)
			r.makeCold()
		}
		r.must(rw.exchange(x))
		rw.end()
		r.wantTidy()
		equal(t, "segments", len(r.shelved()), 5)
		r.verify()
	})
}

func TestARewriteThatIsOvertakenLeavesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		overtake func(*rig)
		want     error
	}{
		"by retention":    {func(r *rig) { r.deleteBefore(2) }, manifest.ErrChanged},
		"by a discard":    {func(r *rig) { r.configure(Discard) }, manifest.ErrChanged},
		"by an election":  {func(r *rig) { r.elect() }, nil},
		"by a failed PUT": {func(r *rig) { r.inject(failing("put", ".json", errLost)) }, errLost},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
				r.fill(10)
				r.roll()
				settle()
				rw := r.rewrite()
				x := r.joined(rw, r.shelved())
				c.overtake(r)
				settle()
				if err := rw.exchange(x); err == nil || c.want != nil && !errors.Is(err, c.want) {
					t.Errorf("got %v, want %v", err, c.want)
				}
				rw.end()
				r.inject(nil)
				r.wantTidy()
				equal(t, "objects of the rewrite", len(r.keys(x.Swaps[0].New[0].Name)), 0)
				r.verify()
			})
		})
	}
}

func TestADiscardThatNeverReachedTheBucketHoldsUpNoRewrite(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.fill(10)
		r.roll()
		settle()
		r.inject(failing("put", ".json", errDown))
		r.configure(Discard)
		pass(time.Second)
		mentions(t, r.log.Status().Err, errDown.Error())
		r.configure(Upload)
		r.inject(nil)
		settle()

		r.join(r.shelved())
		r.wantTidy()
		equal(t, "segments", len(r.shelved()), 1)
		r.verify()
	})
}

func TestADeposedLeaderReplacesNothing(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.fill(10)
		r.makeCold()
		rw, before := r.rewrite(), r.state(orders).Pointer
		x, refused := r.joined(rw, r.shelved()), make(chan error, 1)
		r.depose()
		go func() { refused <- rw.exchange(x) }()
		settle()
		equal(t, "the pointer", r.state(orders).Pointer, before)
		if r.mirror(); <-refused == nil {
			t.Error("the exchange has worked")
		}
		rw.end()
		r.wantTidy()
		r.verify()
	})
}

func TestAnExchangeWhoseAnswerIsLostKeepsItsObjects(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.fill(10)
		r.makeCold()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		rw, err := r.log.beginRewrite(ctx)
		r.must(err)
		r.inject(failing("pointer", "", errLost))
		is(t, "the exchange", rw.exchange(r.joined(rw, r.shelved())), context.DeadlineExceeded)
		rw.end()

		// The next rewrite begins from the manifest before, which no longer holds.
		rw = r.rewrite()
		r.inject(nil)
		is(t, "the next", rw.exchange(manifest.Exchange{Merged: 2}), manifest.ErrChanged)
		rw.end()
		r.wantTidy()
		equal(t, "segments", len(r.shelved()), 1)
		r.verify()
	})
}

// A restore takes the highest manifest that is whole, committed or not.
func TestTheHighestManifestIsNeverDeleted(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.fill(10)
		r.makeCold()
		rw := r.rewrite()
		x := r.joined(rw, r.shelved())
		r.inject(failing("put", ".json", errLost))
		is(t, "the exchange", rw.exchange(x), errLost)
		rw.end()
		r.inject(func(op, _ string) error {
			committed := r.states[orders].Pointer
			for key := range r.objects {
				if origin, _ := manifest.ParseName(path.Base(key)); op == "delete" && origin.Sequence >= committed.Sequence && !r.listed[key] {
					t.Errorf("the sweep begins while %s is no lower than %s", key, committed.Manifest)
				}
			}
			return nil
		})
		r.wantTidy()
	})
}

// oldBrokers is a Catalog that knows of no formats.
type oldBrokers struct{ Catalog }

func TestCompactionsStateWaitsForEveryBroker(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.fill(10)
		r.makeCold()
		r.engine.catalog = oldBrokers{r.link}
		r.join(r.shelved())
		rw := r.rewrite()
		defer rw.end()
		is(t, "the exchange", rw.exchange(manifest.Exchange{Compaction: &manifest.Compaction{Gaps: 2}}), errOldBrokers)
		equal(t, "the version", rw.Manifest().Version(), 1)
	})
}

// wide appends batches of one record each, five to a block.
func (r *rig) wide(batches int) {
	r.t.Helper()
	for range batches {
		r.append(record.Build(record.None, nil, record.Record{Timestamp: r.end(), Value: make([]byte, segment.BlockBytes/5-100)}))
	}
}

func TestALargeRewriteGoesThroughASpoolThatItChecks(t *testing.T) {
	cfg := tiered
	cfg.SegmentBytes = segment.BlockBytes * 3 / 2
	simulate(t, cfg, func(t *testing.T, r *rig) {
		r.wide(14)
		r.makeCold()
		rw := r.rewrite()
		b := rw.build(0, 3*segment.BlockBytes)
		for _, batch := range r.batches {
			r.must(b.Add(batch))
		}
		mentions(t, b.Add(r.batches[0]), "should stand")
		spool, err := r.disk.OpenFile(path.Join(logDirPath, r.files(logDirPath, ".deleted")[0]), os.O_RDWR)
		r.must(err)
		_, err = spool.WriteAt([]byte{1}, 1000)
		r.must(errors.Join(err, spool.Close()))
		_, err = b.Store(rw.ctx, nil, nil)
		mentions(t, err, "does not read back")
		b.Close()
		mentions(t, rw.build(0, 1000).Add(r.batches[0]), "outgrow")
		rw.end()

		r.join(r.shelved())
		r.wantTidy()
		r.verify()
	})
}

func TestAPausedConsumerResumesOnceItsObjectIsReplacedAndDeleted(t *testing.T) {
	simulatePair(t, tiered, func(t *testing.T, leader, follower *rig) {
		leader.fill(60)
		follower.catchUp(leader)
		leader.makeCold()
		follower.update(false)
		follower.makeCold()
		const paused = int64(32)
		for offset := int64(0); offset < paused; pass(10 * latency) {
			offset = leader.check(offset, 1)
		}
		follower.awaitBatches(paused - 2) // That earns no read-ahead.
		old := leader.shelved()
		leader.join(old)
		leader.wantTidy()
		equal(t, "old objects", len(leader.keys(old[5].Name)), 0)

		// The follower has yet to hear of it, and has nothing but empty answers.
		follower.check(100, 1)
		pass(10 * latency)
		equal(t, "the end of a read of a deleted object", follower.check(100, 1), 100)
		follower.update(false)
		pass(10 * latency)
		follower.check(100, 1)
		pass(10 * latency)
		equal(t, "the end of that read, by the new manifest", follower.check(100, 1), 102)

		for _, r := range []*rig{leader, follower} {
			for offset, waits := paused, 0; offset < r.end(); waits++ {
				if offset = r.check(offset, 1); waits > 100 {
					t.Fatalf("offset %d does not come: %+v", offset, r.log.Status())
				}
				pass(10 * latency)
			}
			hit, _, err := r.log.FindTime(t.Context(), 77)
			r.must(errors.Join(err, r.log.Status().Err))
			equal(t, "the offset at a time", hit.Offset, 77)
		}
	})
}

func TestALookupOutlastsTheObjectThatItBeganWith(t *testing.T) {
	simulatePair(t, tiered, func(t *testing.T, leader, follower *rig) {
		leader.fill(30)
		follower.catchUp(leader)
		leader.makeCold()
		follower.update(false)
		follower.makeCold()
		follower.check(20, 1) // This leaves the .meta object in the cache.
		settle()
		leader.join(leader.shelved())
		leader.wantTidy()

		follower.update(false)
		pass(latency) // The new manifest is halfway here.
		hit, _, err := follower.log.FindTime(t.Context(), 41)
		follower.must(err)
		equal(t, "the offset at a time", hit.Offset, 41)
	})
}

// thin rewrites each segment with the records that keep names, and an empty batch for each that has none.
func (r *rig) thin(keep func(offset int64) bool) {
	r.t.Helper()
	rw := r.rewrite()
	defer rw.end()
	var x manifest.Exchange
	for e, err := range rw.segments(0) {
		r.must(err)
		s, err := rw.open(e)
		r.must(err)
		b := rw.build(e.Base, math.MaxInt64)
		r.must(rw.read(s, func(batch record.Batch) error {
			left, err := batch.Filter(func(e record.Entry) bool { return keep(e.Offset) }, record.NoTimestamp)
			if left == nil {
				left = batch
			}
			if err != nil || left.Count() == 0 && e.Base%12 == 0 && left.NextOffset() < e.End {
				return err // Every other segment keeps only its last.
			}
			return b.Add(left)
		}))
		made, err := b.Store(rw.ctx, nil, s.Meta.Producers)
		r.must(err)
		x.Swaps = append(x.Swaps, manifest.Swap{Old: manifest.Entries{e}, New: manifest.Entries{made}})
	}
	r.must(rw.exchange(x))
}

// awaitBatches returns the batches of the first Read that has any.
func (r *rig) awaitBatches(offset int64) []record.Batch {
	r.t.Helper()
	for range 1000 {
		if data := r.read(offset, 1<<20); len(data) > 0 {
			return slices.Collect(segment.Batches(data))
		}
		pass(latency)
	}
	r.t.Fatalf("offset %d does not come: %+v", offset, r.log.Status())
	return nil
}

func TestAColdReadAtARemovedOffsetGivesTheNextSurvivor(t *testing.T) {
	for name, hot := range map[string]int{"with nothing on disk": 0, "with more on disk": 1} {
		t.Run(name, func(t *testing.T) {
			simulate(t, tiered, func(t *testing.T, r *rig) {
				r.fill(60)
				r.makeCold()
				r.verify() // The cache holds the old objects.
				survivors := []int64{4, 7, 11, 60, 61, 68, 69, 90}
				r.thin(func(offset int64) bool { return slices.Contains(survivors, offset) })
				if r.fill(hot); hot > 0 {
					survivors = append(survivors, 120)
				}
				settle()
				for offset := int64(119); offset >= 0; offset-- {
					batches := r.awaitBatches(offset)
					for i := 1; i < len(batches); i++ {
						if batches[i-1].Count() == 0 && batches[i].Count() == 0 {
							t.Fatalf("a read from %d has two empty batches in a row", offset)
						}
					}
					first, _, _, err := batches[0].FindTime(0, offset)
					r.must(err)
					if i, _ := slices.BinarySearch(survivors, offset); i < len(survivors) {
						equal(t, "the first record", first, survivors[i])
					} else {
						equal(t, "the end of a read with no record left", batches[0].NextOffset(), 120)
					}
				}
				synctest.Wait()
				r.must(r.log.Status().Err)
			})
		})
	}
}
