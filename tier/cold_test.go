package tier

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/remote"
)

func TestNothingIsEvictedUntilItsManifestHasBeenReadBack(t *testing.T) {
	for name, f := range map[string]fault{
		"no description":      failing("describe", "", errDown),
		"no index":            failing("put", ".meta", errDown),
		"no batches":          failing("put", ".log", errDown),
		"no manifest":         failing("put", ".json", errDown),
		"no commit":           failing("pointer", "", errDown),
		"unanswered commit":   failing("pointer", "", errLost),
		"unreadable manifest": failing("get", ".json", errDown),
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, tiered, func(t *testing.T, r *rig) {
				r.inject(f)
				r.fill(20)
				settle()
				equal(t, "evicted", r.log.Evict(math.MaxInt64), false)
				if r.log.Status().Err == nil {
					t.Error("the status shows no error")
				}
				r.inject(nil)
				r.makeCold()
				r.verify()
				equal(t, "orphans", len(r.orphans()), 0)
				equal(t, "error", r.log.Status().Err, nil)
			})
		})
	}
}

func TestOnlyCommittedRecordsAreUploadedOrRead(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.replicated(0)
		r.fill(20)
		r.replicated(14)
		settle()
		equal(t, "tiered end", r.offsets().TieredEnd, 12)
		equal(t, "the end of a read", r.check(12, 1000), 14)
		r.replicated(40)
		pass(time.Second)
		equal(t, "tiered end", r.offsets().TieredEnd, 36)
	})
}

func TestWaitingSegmentsShareACommit(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.inject(storeDown)
		r.fill(3*2*maxRoundSegments + 1)
		settle()
		equal(t, "pending segments", r.log.Status().Pending.Segments, 2*maxRoundSegments)
		r.inject(nil)
		settle()
		equal(t, "commits", r.count("pointer"), 2)
	})
}

func TestADeposedLeaderCommitsAndDeletesNothing(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(10)
		settle()
		before, deletes := r.state(orders), r.count("delete")
		r.depose()
		r.fill(10)
		settle()
		_, err := r.log.DeleteBefore(context.Background(), 2)
		equal(t, "deleting fails as a non-leader's", errors.Is(err, kerr.NotLeaderForPartition), true)
		equal(t, "pointer", r.state(orders).Pointer, before.Pointer)
		equal(t, "deletions", r.count("delete"), deletes)
		r.mirror()
		settle()
		equal(t, "orphans once it leads again", len(r.orphans()), 0)
	})
}

func TestTheSweepSparesLaterEpochsAndStrangersObjects(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		dir, epoch := r.dirs[orders], r.state(orders).Epoch
		spared := []string{dir + manifest.SegmentName(0, epoch+1) + ".log", dir + "notes.txt"}
		r.locked(func() {
			for _, key := range append(spared, dir+manifest.SegmentName(0, epoch-1)+".log") {
				r.objects[key] = []byte("x")
			}
		})
		r.fill(10)
		settle()
		equal(t, "unlisted objects", strings.Join(r.orphans(), " "), strings.Join(spared, " "))
	})
}

func TestWhatADeposedLeaderWritesLateGoesSoon(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(10)
		pass(10 * deleteDelay)
		r.locked(func() { r.objects[r.dirs[orders]+manifest.SegmentName(0, 0)+".log"] = []byte("x") })
		pass(8 * deleteDelay)
		equal(t, "orphans", len(r.orphans()), 0)
	})
}

func TestAnOrphanThatAppearsLaterGoesAtTheRoutineSurvey(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(10)
		pass(20 * deleteDelay)
		r.locked(func() { r.objects[r.dirs[orders]+manifest.SegmentName(0, 0)+".log"] = []byte("x") })
		lists := r.count("list")
		pass(5 * time.Hour)
		equal(t, "listings by an idle log", r.count("list"), lists)
		equal(t, "open files of an idle log", r.disk.OpenFiles(), 0)
		pass(2 * time.Hour)
		equal(t, "orphans", len(r.orphans()), 0)
	})
}

func TestAStoreThatRefusesDeletionsDoesNotSlowUploads(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.inject(failing("delete", "", errDown))
		for range 20 {
			r.fill(3)
			r.roll()
			pass(time.Second / 2)
			equal(t, "tiered end", r.offsets().TieredEnd, r.end())
		}
		mentions(t, r.log.Status().Err, errDown.Error())
	})
}

func TestALongLogSpillsIntoPagesAndExpiresThroughThem(t *testing.T) {
	cfg := tiered
	cfg.SegmentBytes = 1
	simulate(t, cfg, func(t *testing.T, r *rig) {
		r.fill(300)
		r.makeCold()
		if len(r.keys("/page.")) == 0 {
			t.Fatal("no page was written")
		}
		r.kill()
		r.start()
		for _, start := range []int64{0, 201, 600} {
			_, err := r.log.DeleteBefore(context.Background(), start)
			r.must(err)
			settle()
			r.verify()
			equal(t, "segments", len(r.keys(".log")), 300-int(start)/2)
			equal(t, "orphans", len(r.orphans()), 0)
		}
	})
}

func TestDeletionFreesTheDiskWhileTheStoreIsDown(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(9)
		r.makeCold()
		r.inject(storeDown)
		r.fill(30)
		_, err := r.log.DeleteBefore(context.Background(), 73)
		r.must(err)
		pass(0)
		equal(t, "segments on disk", len(r.files(r.log.home.pathOf(orders), ".log")), 1)
		r.inject(nil)
		r.makeCold()
		r.verify()
		equal(t, "segments in the bucket", len(r.keys(".log")), 1)
	})
}

func TestDiscardKeepsWhatIsOnDiskAndEmptiesTheBucket(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(9)
		r.makeCold()
		r.fill(9)
		settle()
		discard := tiered
		discard.Tiering = Discard
		r.inject(failing("pointer", "", errLost))
		r.log.Configure(discard)
		settle()

		// The bucket's copies may be gone, so turning back must not evict.
		r.log.Configure(tiered)
		settle()
		equal(t, "evicted", r.log.Evict(math.MaxInt64), false)
		r.log.Configure(discard)
		r.inject(nil)
		settle()
		equal(t, "log start", r.offsets().Start, 18)
		equal(t, "segments in the bucket", len(r.keys(".log")), 0)
		r.verify()

		r.log.Configure(tiered)
		r.makeCold()
		r.verify()
	})
}

func TestAColdReadThroughAnOutageIsEmptyAndNeverOutOfRange(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(9)
		r.makeCold()
		r.inject(storeDown)
		for range 2 { // with the manifest at hand, and then without
			for range 10 {
				f, err := r.log.Read(0, 1000, true)
				if err != nil || f.Records.Len() > 0 || !f.More {
					t.Fatalf("got %+v, %v", f, err)
				}
				pass(time.Second)
			}
			r.fill(1)
			equal(t, "the end of a tail read", r.check(r.end()-1, 1000), r.end())
			hit, found, err := r.log.FindTime(context.Background(), r.end()-1)
			if !found || hit.Offset != r.end()-1 {
				t.Fatalf("a recent time needed the store: %+v, %v", hit, err)
			}
			r.kill()
			r.start()
		}
		r.inject(nil)
		r.verify()
	})
}

func TestTheWrongBucketIsNeverWrittenTo(t *testing.T) {
	for _, restart := range []bool{false, true} {
		simulate(t, tiered, func(t *testing.T, r *rig) {
			r.fill(9)
			r.makeCold()
			right, puts := r.objects, r.count("put")
			r.locked(func() { r.objects = map[string][]byte{} })
			if restart {
				r.stop()
				r.start()
			}
			r.fill(9)
			settle()
			equal(t, "the verdict", errors.Is(r.engine.Archive().Err(), remote.ErrWrongBucket), true)
			mentions(t, r.engine.Archive().Describe(context.Background(), 1, []byte("{}")), "remote.storage.url")
			equal(t, "writes", r.count("put"), puts)

			r.locked(func() { r.objects = maps.Clone(right) })
			r.makeCold()
			r.verify()
		})
	}
}

func TestNothingIsDeletedOnceALaterGenerationExists(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.fill(9)
		r.makeCold()
		_, err := r.log.DeleteBefore(context.Background(), 18)
		r.must(err)
		pass(deleteDelay - latency)
		r.locked(func() { r.objects[clusterID+"/generation/1"] = []byte("{}") })
		before := r.keys("")
		r.fill(9)
		settle()
		_, err = r.engine.Archive().PurgeTopic(context.Background(), orders.Topic, orders.TopicID)
		equal(t, "the verdict", errors.Is(err, remote.ErrSuperseded), true)
		equal(t, "the bucket is unchanged", slices.Equal(r.keys(""), before), true)
	})
}

func TestDescriptionsArePrunedBehindTheNewest(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		ctx, archive := context.Background(), r.engine.Archive()
		for _, revision := range []int64{9, 100, 12} {
			r.must(archive.Describe(ctx, revision, []byte("{}")))
		}
		newest, err := archive.Described(ctx)
		r.must(err)
		equal(t, "the newest", newest, 100)
		r.must(archive.PruneDescriptions(ctx, 12))
		equal(t, "descriptions", len(r.keys("/cluster/0.")), 2)
	})
}
