package tier

import (
	"strings"
	"testing"
	"time"

	"github.com/firn/firn/protocol/record"
)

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
