package tier

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/store"
)

func TestAFailedDownloadNeverPassesForAbsentRecords(t *testing.T) {
	for _, suffix := range []string{".log", ".meta", ".keys"} {
		for _, fault := range []error{errDown, io.ErrUnexpectedEOF, store.ErrNotFound} {
			simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
				r.agree(Alone)
				r.ship("abcd efgh")
				r.clean()
				r.ship("AEij")
				r.makeCold()
				r.inject(failing("get", suffix, fault))
				harmless := suffix == ".keys" && errors.Is(fault, store.ErrNotFound)
				if err := r.log.Compact(t.Context(), r.coldCleaning()); harmless != (err == nil) || harmless != (r.log.Status().Err == nil) {
					t.Fatalf("%s, %v: got %v, and %+v", suffix, fault, err, r.log.Status())
				}
				r.inject(nil)
				r.cleanThroughGrace()
				equal(t, "records", r.spell(), "bcdfghij")
				r.must(r.log.Status().Err)
			})
		}
	}
}

func TestALostSegmentIsTheFirstThatTheNextCompactionReads(t *testing.T) {
	simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
		r.ship("abcd efgh ijkl")
		r.makeCold()
		key := r.log.objects + r.coldEntries()[2].Log()
		r.locked(func() { r.objects[key], r.lost[key] = nil, true })
		fail := func() { is(t, "compaction", r.log.Compact(t.Context(), r.coldCleaning()), store.ErrNotFound) }
		fail()
		read := r.engine.Stats().ColdCompactionRead
		fail()
		equal(t, "bytes read", r.engine.Stats().ColdCompactionRead, read)
	})
}

func TestAPassingFaultCostsAPassOnlyOneStep(t *testing.T) {
	simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
		r.ship("aaaa bbbb cccc dddd eeee")
		r.makeCold()
		gets := 0
		r.inject(func(op, key string) error {
			if op == "get" && strings.HasSuffix(key, ".log") {
				if gets++; gets <= 8 && gets%2 == 0 {
					return errDown
				}
			}
			return nil
		})
		r.clean()
		equal(t, "records", r.spell(), "abcde")
	})
}

func TestNothingIsCompactedInTheBucketWhileABrokerCouldNotReadIt(t *testing.T) {
	simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
		r.outdated.Store(true)
		r.ship("aaaa")
		is(t, "compaction", r.log.Compact(t.Context(), r.coldCleaning()), errNotCompactable)
		equal(t, "the status says why", r.log.Status().Compact.Outdated, true)
		r.outdated.Store(false)
		r.clean()
		equal(t, "records", r.spell(), "a")
	})
}

func TestALogThatWasCompactedOnDiskGoesOnInTheBucket(t *testing.T) {
	simulatePair(t, compacted, func(t *testing.T, slow, quick *rig) {
		slow.put("abc")
		slow.roll()
		slow.put("Ad")
		quick.catchUp(slow)
		quick.compact() // This dates the tombstone.
		pass(2 * tombstoneAge)

		// The bucket gets the value from one, and the expired tombstone from the other.
		slow.configure(Upload)
		quick.configure(Upload)
		settle()
		quick.catchUp(slow)
		quick.takeOver(slow)
		settle()
		quick.makeCold()
		equal(t, "the bucket", quick.spell(), "abcAd")
		quick.agree(Alone)
		quick.clean()
		equal(t, "before the bucket's own grace", quick.spell(), "bcAd")
		quick.cleanThroughGrace()
		equal(t, "after it", quick.spell(), "bcd")
	})
}

func TestADiskFromACopyUploadsNoValueWhoseTombstoneIsGone(t *testing.T) {
	simulatePair(t, compacted, func(t *testing.T, kept, rewound *rig) {
		kept.put("abc")
		rewound.catchUp(kept)
		rewound.roll()
		kept.put("Ad")
		rewound.catchUp(kept)
		synctest.Wait()
		backup := rewound.disk.AfterKill()
		rewound.compact()
		kept.compact()
		kept.hear(rewound)
		pass(2 * tombstoneAge)
		kept.compact()
		kept.put("e")
		equal(t, "on disk", kept.spell(), "bcde")

		rewound.crash(func(*memfs.FS) *memfs.FS { return backup })
		rewound.must(rewound.boot())
		rewound.catchUp(kept)

		// It uploads its closed segments, and the other one the rest.
		rewound.takeOver(kept)
		rewound.replicated(Alone)
		kept.configure(Upload)
		rewound.configure(Upload)
		settle()
		kept.catchUp(rewound)
		kept.takeOver(rewound)
		kept.replicated(Alone)
		kept.makeCold()
		equal(t, "in the bucket", kept.spell(), "bcde")
	})
}

func TestACompactionEvictsNoCopyThatARepairNeeds(t *testing.T) {
	simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
		r.ship("abcd efgh aijk")
		second, job := r.coldEntries()[1], r.coldCleaning()
		key := r.log.objects + second.Log()
		r.locked(func() { r.objects[key], r.lost[key] = nil, true })
		r.inject(failing("put", ".log", errDown))
		job.Pace = func(context.Context, int) error {
			r.log.suspect(second.Base) // The pass reads the disk, and notices nothing itself.
			return nil
		}
		err := r.log.Compact(t.Context(), job)
		breathe()
		r.evictStale()
		compactable := r.log.Layout().Compactable

		r.inject(nil)
		settle()
		equal(t, "objects mended", r.engine.Stats().BucketMends, 1)
		is(t, "the pass that met the damage", err, errUnmended)
		equal(t, "how far the next might go", compactable, second.Base)
		r.clean()
		equal(t, "the first offset on disk", r.offsets().LocalStart, 12)
		equal(t, "records", r.spell(), "abcdefghaijk")
	})
}

func TestALogThatLeavesTheBucketForgetsHowFarThatWasCompacted(t *testing.T) {
	simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
		r.agree(Alone)
		r.ship("abcd Aefg")
		r.must(r.log.Compact(t.Context(), r.coldCleaning()))
		r.configure(Discard)
		settle()
		r.configure(Upload)
		settle()
		r.makeCold()
		r.cleanThroughGrace()
		equal(t, "records", r.spell(), "bcdefg")
	})
}

func TestAnEmptiedSegmentKeepsItsAge(t *testing.T) {
	simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
		r.ship("abcd abcd")
		newest := r.coldEntries()[0].Newest
		r.clean()
		equal(t, "its newest", r.log.Layout().Cold[0].Newest, time.UnixMilli(newest))
	})
}

func TestAPassThatIsCutShortLeavesTheRestToTheNext(t *testing.T) {
	for name, cut := range map[string]func(*rig){
		"a new epoch":       (*rig).elect,
		"compaction is off": func(r *rig) { r.log.Configure(tiered) },
		"a kill":            func(r *rig) { r.kill(); r.start() },
	} {
		simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
			r.agree(Alone)
			r.ship("abcd efgh ijkl AImn")
			r.makeCold()
			log, job, ended := r.log, r.coldCleaning(), make(chan error)
			go func() { ended <- log.Compact(t.Context(), job) }()
			for first := r.state(orders).Pointer; r.state(orders).Pointer == first; {
				pass(latency)
			}
			cut(r)
			is(t, name, <-ended, context.Canceled)
			breathe()
			r.must(r.log.Status().Err)
			equal(t, "records", r.spell(), "bcdefghijklAImn")
			f, err := r.log.ReadUncommitted(0, 1000, true)
			r.must(err)
			equal(t, "bytes for a follower", f.Records.Len(), 0)

			r.log.Configure(r.cfg)
			r.agree(Alone)
			r.cleanThroughGrace()
			equal(t, "records in the end", r.spell(), "bcdefghjklmn")
			settle()
			equal(t, "orphans", len(r.orphans()), 0)
		})
	}
}

func TestASegmentCountsAsEvictedOnlyOnceItsFileIsGone(t *testing.T) {
	simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
		r.ship("abcd Aefg")
		r.disk.Intercept(func(op memfs.Op) error {
			if op.Mutates() && strings.HasSuffix(op.Path, "00.log") {
				return errDown
			}
			return nil
		})
		r.clean()
		equal(t, "while a restart would find it", r.tail().Compacted, 0)
		r.disk.Intercept(nil)
		settle()
		equal(t, "after that", r.tail().Compacted, 8)
	})
}

func TestACompactionReachesIntoPagesWhileRetentionTakesTheFirst(t *testing.T) {
	simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
		r.agree(Alone)
		for i := range 200 {
			r.put([]string{"abcd", "eFgh"}[i%2])
			r.roll()
		}
		settle()
		equal(t, "the manifest has pages", slices.ContainsFunc(r.coldEntries(), manifest.Entry.IsPage), true)
		job, read := r.coldCleaning(), 0
		job.Pace = func(ctx context.Context, _ int) (err error) {
			if read++; read == 900 { // It has learned all, and begun a new segment.
				_, err = r.log.DeleteBefore(ctx, 41)
			}
			return err
		}
		r.must(r.log.Compact(t.Context(), job))
		r.cleanThroughGrace()
		equal(t, "records", r.spell(), "abcdegh")
		settle()
		equal(t, "orphans", len(r.orphans()), 0)
	})
}
