package tier

import (
	"context"
	"math"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/manifest"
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
			switch i {
			case 95:
				r.append(keyed(7, "c"))
			case 105:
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
