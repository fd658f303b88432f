package tier

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/memfs"
	"github.com/firn/firn/tier/store"
)

const grace = time.Minute

// tieredCompacted has room for eleven of put's batches in a segment, of which three are not small.
var tieredCompacted = LogConfig{
	SegmentBytes: 1000, SegmentAge: math.MaxInt64, IndexBytes: 1 << 20, IndexInterval: 100,
	FlushRecords: math.MaxInt64, FlushAge: math.MaxInt64, Compact: true, Tiering: Upload,
}

// breathe lets calls to the cloud, and those that they lead to, come to an end.
func breathe() { pass(200 * latency) }

// ship is put, with a segment in the bucket for each word.
func (r *rig) ship(words string) {
	r.t.Helper()
	for word := range strings.FieldsSeq(words) {
		r.put(word)
		r.roll()
		breathe()
	}
}

// coldCleaning covers all that the bucket holds, and leaves segments that waste up to half.
func (r *rig) coldCleaning() Cleaning {
	c := r.cleaning()
	c.End, c.TombstoneAge, c.Waste = r.log.Layout().Compactable, grace, 0.5
	return c
}

// evictStale does what retention does for a compaction in the bucket.
func (r *rig) evictStale() {
	layout := r.log.Layout()
	for i, e := range layout.Local {
		if e.Base < layout.Stale {
			if i == len(layout.Local)-1 {
				r.roll()
			}
			r.log.Evict(e.End)
		}
	}
	synctest.Wait()
}

// clean compacts the bucket, and evicts what it has compacted.
func (r *rig) clean() {
	r.t.Helper()
	r.must(r.log.Compact(context.Background(), r.coldCleaning()))
	breathe()
	r.evictStale()
}

// cleanThroughGrace gives the tombstones every chance to go.
func (r *rig) cleanThroughGrace() {
	r.t.Helper()
	r.clean()
	r.clean()
	pass(grace)
	r.clean()
}

// hear has a follower catch up, and tells the leader how far that has compacted.
func (r *rig) hear(follower *rig) {
	follower.catchUp(r)
	breathe()
	r.agree(follower.tail().Compacted)
}

func (r *rig) coldEntries() manifest.Entries { return r.log.view().manifest.Entries }

// watchGets returns the keys that end in suffix and are downloaded during do.
func (r *rig) watchGets(suffix string, do func()) (keys []string) {
	r.inject(func(op, key string) error {
		if op == "get" && strings.HasSuffix(key, suffix) {
			keys = append(keys, key)
		}
		return nil
	})
	do()
	r.inject(nil)
	return keys
}

func keyed(id int64, key string) record.Batch {
	one := record.Record{Timestamp: time.Now().UnixMilli(), Key: []byte(key), Value: []byte("in a transaction")}
	return record.Build(record.None, &record.Producer{ID: id, Sequence: -1, Transactional: true}, one)
}

func TestTheBucketKeepsTheLatestOfEachKey(t *testing.T) {
	simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
		r.agree(Alone)
		r.ship("aaaa abab abcd")
		before := r.log.Status()
		equal(t, "dirty", before.Compact.Dirty, before.Remote)
		r.clean()
		equal(t, "records", r.spell(), "abcd")
		equal(t, "status", *r.log.Status().Compact, CompactStatus{End: 12, InBucket: true})
		equal(t, "the first offset on disk", r.offsets().LocalStart, 12)
		equal(t, "segments", len(r.coldEntries()), 2)
		equal(t, "bytes freed", r.engine.Stats().CompactedBytes, before.Remote.Bytes-r.log.Status().Remote.Bytes)
		r.verifyLookups(r.consume(0), r.consume(0))
		settle()
		equal(t, "orphans", len(r.orphans()), 0)
	})
}

func TestAValueThatIsOnlyOnDiskReplacesNoneInTheBucket(t *testing.T) {
	simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
		r.ship("abc")
		r.inject(failing("put", ".log", errDown))
		r.ship("aBc")
		r.clean()
		r.loseDisk()
		r.start()
		settle()
		equal(t, "records", r.spell(), "abc")
	})
}

func TestASegmentIsRewrittenOnceItsWasteAddsUp(t *testing.T) {
	simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
		r.ship("abcde fghij")
		r.clean()
		first := r.coldEntries()[0]
		for _, word := range []string{"aklm", "bnop"} {
			r.ship(word)
			if logs := r.watchGets(".log", r.clean); len(logs) > 0 {
				t.Errorf("%v are downloaded, though they have key lists", logs)
			}
			equal(t, "the first segment", r.coldEntries()[0].Name, first.Name)
		}
		r.kill()
		r.start()
		r.ship("cqrs")
		r.clean()
		equal(t, "records", r.spell(), "defghijaklmbnopcqrs")
	})
}

func TestASegmentWithTooManyRecordsForAKeyListIsRewrittenAsSeveral(t *testing.T) {
	if compactionSeeds(0, 1) == 0 {
		t.Skip("it takes over a million records")
	}
	const batches, each = 140, 10_000
	cfg := tieredCompacted
	cfg.SegmentBytes = 1 << 30
	simulate(t, cfg, func(t *testing.T, r *rig) {
		clean := func() {
			job := r.coldCleaning()
			job.KeyBytes = 64 << 20
			r.must(r.log.Compact(t.Context(), job))
			breathe()
			r.evictStale()
		}
		r.put("aab")
		for i := range batches {
			records := make([]record.Record, each)
			for j := range records {
				records[j] = record.Record{Key: strconv.AppendInt(nil, int64(i*each+j), 10), Value: []byte("v")}
			}
			r.append(record.Build(record.None, nil, records...))
			// A transaction is open where the first list is nearly full.
			if i == 95 {
				r.append(keyed(7, "c"))
			} else if i == 105 {
				r.mark(record.Marker{ProducerID: 7, Commit: true})
			}
		}
		r.ship("d")
		clean()
		made := r.coldEntries()
		equal(t, "segments", len(made), 2)
		equal(t, "the first one's end", made[0].End, 3+106*each+2)

		r.ship("b")
		if logs := r.watchGets(".log", clean); len(logs) > 0 {
			t.Errorf("%v are downloaded, to drop one value", logs)
		}
		equal(t, "the first segment", r.coldEntries()[0].Name, made[0].Name)
		records := 0
		r.bucketBatches(func(batch record.Batch, _ bool) { records += int(batch.Count()) })
		equal(t, "records and markers", records, batches*each+6)
		settle()
		equal(t, "orphans", len(r.orphans()), 0)
		r.expectSound("once it is divided")
	})
}

func TestAKeyListThatIsLostCostsADownload(t *testing.T) {
	for name, spoil := range map[string]func(own, other []byte) []byte{
		"missing":           func(_, _ []byte) []byte { return nil },
		"cut short":         func(own, _ []byte) []byte { return own[:len(own)-20] },
		"another segment's": func(_, other []byte) []byte { return other },
	} {
		simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
			r.agree(Alone)
			r.ship("abcde fghij")
			r.clean()
			own, other := r.log.objects+r.coldEntries()[0].Keys, r.log.objects+r.coldEntries()[1].Keys
			r.locked(func() { r.objects[own], r.lost[own] = spoil(r.objects[own], r.objects[other]), true })
			r.ship("Eklm")
			r.cleanThroughGrace()
			equal(t, name, r.spell(), "abcdfghijklm")
		})
	}
}

func TestNoValueOfADeletedKeyIsPassedOver(t *testing.T) {
	for _, words := range []string{"abcde Afgh", "abcde | Afgh", "abcde | aijk | Afgh"} {
		simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
			r.agree(Alone)
			for part := range strings.SplitSeq(words, "|") {
				r.ship(part)
				r.clean()
			}
			r.cleanThroughGrace()
			if left := r.spell(); strings.ContainsAny(left, "aA") {
				t.Errorf("of %s, %s is left", words, left)
			}
		})
	}
}

func TestATombstoneInTheBucketWaitsForEveryReplicaAndThenForItsGrace(t *testing.T) {
	simulatePair(t, tieredCompacted, func(t *testing.T, leader, follower *rig) {
		leader.hear(follower)
		leader.put("abcd")
		leader.hear(follower)
		leader.ship("Aefg")
		leader.hear(follower)
		follower.roll()
		breathe()

		leader.clean()
		leader.hear(follower)
		leader.cleanThroughGrace()
		equal(t, "while the follower has the value on disk", leader.spell(), "bcdAefg")
		equal(t, "it shows", leader.log.Status().Compact.Lingering, true)
		equal(t, "the follower's records", follower.spell(), "abcdAefg")

		follower.evictStale()
		leader.hear(follower)
		leader.clean()
		pass(grace / 2)
		leader.clean()
		equal(t, "for the consumer that has just seen the value", leader.spell(), "bcdAefg")

		pass(grace / 2)
		if due := leader.log.Layout().TombstonesDue; due.IsZero() || due.After(time.Now()) {
			t.Fatalf("tombstones are due at %v", due)
		}
		leader.clean()
		leader.hear(follower)
		equal(t, "at last", leader.spell()+" "+follower.spell(), "bcdefg bcdefg")
		equal(t, "nothing more is due", leader.log.Layout().TombstonesDue, time.Time{})
	})
}

func TestATombstoneWaitsForTheLeadersOwnDisk(t *testing.T) {
	simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
		r.agree(Alone)
		r.ship("abcd Aefg")
		for range 3 {
			r.must(r.log.Compact(t.Context(), r.coldCleaning()))
			pass(grace)
		}
		r.makeCold()
		equal(t, "records", r.spell(), "bcdAefg")
	})
}

func TestATombstoneWaitsForAReplicaThatHasAnEarlierManifest(t *testing.T) {
	simulatePair(t, tieredCompacted, func(t *testing.T, leader, follower *rig) {
		leader.ship("abcd Aefg")
		leader.hear(follower)
		follower.makeCold()
		equal(t, "the follower's records", follower.spell(), "abcdAefg")
		leader.agree(follower.tail().Compacted)
		leader.cleanThroughGrace()
		equal(t, "the follower's, from its cache", follower.spell(), "abcdAefg")
		equal(t, "the leader's", leader.spell(), "bcdAefg")
	})
}

func TestExpiredTombstonesCostOnlyTheirOwnSegments(t *testing.T) {
	simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
		r.agree(Alone)
		r.ship("abcd efgh Aijk lmno")
		r.clean()
		r.clean()
		pass(grace)
		holder := r.log.objects + r.coldEntries()[2].Log()
		equal(t, "downloads", strings.Join(r.watchGets(".log", r.clean), " "), holder)
		equal(t, "records", r.spell(), "bcdefghijklmno")
	})
}

func TestAFollowerThatIsBehindCopiesNothingThatTheBucketHasCompacted(t *testing.T) {
	simulatePair(t, tieredCompacted, func(t *testing.T, leader, follower *rig) {
		leader.put("ab")
		follower.catchUp(leader)
		leader.append(record.Build(record.None, nil, record.Record{Key: []byte("a")}, record.Record{Key: []byte("c"), Value: []byte("1")}))
		leader.ship("d")
		leader.agree(Alone) // It was no replica for a while.
		leader.cleanThroughGrace()
		for range 3 {
			_, _ = follower.fetch(leader, 1000) // It has yet to hear of the manifest.
			breathe()
		}
		follower.catchUp(leader)
		follower.takeOver(leader)
		breathe()
		equal(t, "records", follower.spell(), "bcd")
	})
}

func TestAFollowerGetsPastAGapThatItsLeaderNeverHadOnDisk(t *testing.T) {
	simulatePair(t, compacted, func(t *testing.T, leader, follower *rig) {
		leader.put("a")
		follower.catchUp(leader)
		leader.put("bbbc")
		leader.compact()
		leader.configure(Upload)
		follower.configure(Upload)
		settle()
		leader.loseDisk()
		leader.start()
		settle()
		follower.catchUp(leader)
		breathe()
		equal(t, "records", follower.spell(), "abc")
	})
}

func TestAnAbortLeavesNoTraceBeforeItsMarkerGoes(t *testing.T) {
	simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
		r.agree(Alone)
		r.put("abcde")
		r.append(keyed(7, "a"))
		r.ship("f ghij")
		r.mark(record.Marker{ProducerID: 7})
		r.append(keyed(7, "k"))
		r.mark(record.Marker{ProducerID: 7, Commit: true})
		r.ship("lmn")
		r.cleanThroughGrace()
		equal(t, "records", r.spell(), "abcdefghijklmn")
		equal(t, "an abort is listed", r.coldEntries().Sum().Aborts, false)
		for range 2 { // The second time, one read spans all the segments.
			r.checkStable(0, 1<<20)
		}
	})
}

func TestTheLastSegmentKeepsWhatANewLeaderNeeds(t *testing.T) {
	simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
		idempotent := record.Build(record.None, &record.Producer{ID: 3}, record.Record{Key: []byte("a"), Value: []byte("1")})
		r.append(idempotent)
		r.elect()
		r.put("a")
		r.append(keyed(7, "b"))
		r.roll()
		r.mark(record.Marker{ProducerID: 7})
		breathe()
		r.clean()

		r.loseDisk()
		r.start()
		settle()
		equal(t, "records", r.spell(), "a")
		equal(t, "the first epoch", r.log.EpochAt(0), idempotent.LeaderEpoch())
		a, err := r.log.Append(idempotent, time.Now())
		r.must(err)
		equal(t, "the offset of a batch that is sent again", a.Base, 0)
		marker, _ := r.stored()[0].Marker()
		equal(t, "the transaction is committed", marker.Commit, false)
	})
}

func TestAMarkerStaysWhileAnEarlierSegmentHasItsRecord(t *testing.T) {
	simulate(t, tieredCompacted, func(t *testing.T, r *rig) {
		markers := func() (n int) {
			r.bucketBatches(func(batch record.Batch, _ bool) {
				if batch.Control() {
					n++
				}
			})
			return n
		}
		r.agree(Alone)
		r.append(keyed(7, "a"))
		r.ship("bcd")
		r.mark(record.Marker{ProducerID: 7, Commit: true})
		r.ship("Efg")
		r.cleanThroughGrace()
		equal(t, "markers", markers(), 1)
		r.ship("AFh")
		r.cleanThroughGrace()
		equal(t, "markers once the record is gone", markers(), 0)
	})
}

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
