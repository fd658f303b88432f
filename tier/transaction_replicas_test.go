package tier

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/firn/firn/protocol/record"
)

// Two leaders can disagree on where a transaction began, if the log start has passed that.
func TestAColdReadListsAnAbortThatOnlyItsLaterSegmentKnows(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, old *rig) {
		old.append(within(7))
		old.fill(2)
		_, err := old.log.DeleteBefore(t.Context(), old.end())
		old.must(err)
		start := old.end()

		young := old.peer()
		defer young.kill()
		young.catchUp(old)
		young.takeOver(old)
		young.fill(2)
		young.roll()
		settle()
		equal(t, "the tiered end", young.offsets().TieredEnd, young.end())
		young.append(within(7))

		old.catchUp(young)
		old.takeOver(young)
		settle()
		old.mark(record.Marker{ProducerID: 7})
		old.makeCold()
		for range 2 { // The second time, both segments are in the cache.
			old.checkStable(start, 1<<20)
		}
	})
}

func TestACopyThatChangesLeaderMissesNoMarker(t *testing.T) {
	simulatePair(t, compacted, func(t *testing.T, slow, quick *rig) {
		slow.append(record.Build(record.None, &record.Producer{ID: 7, Transactional: true}, record.Record{Timestamp: time.Now().UnixMilli(), Key: []byte("a"), Value: []byte("1")}))
		slow.mark(record.Marker{ProducerID: 7, Commit: true})
		slow.put("Bc")
		slow.compact()
		first := slow.cleaning()
		slow.put("ad") // Only quick compacts this, and so finds the marker spent.
		quick.catchUp(slow)
		quick.compact()

		pass(2 * tombstoneAge)
		slow.agree(math.MaxInt64)
		quick.catchUp(slow)
		slow.must(slow.log.Compact(context.Background(), first))
		quick.compact()

		young := slow.peer()
		defer young.kill()
		_, err := young.fetch(slow, 1)
		young.must(err)
		quick.takeOver(slow)
		young.catchUp(quick)
		young.takeOver(quick)
		settle()
		equal(t, "the last stable offset", young.offsets().Stable, young.end())
	})
}

func TestARestartDoesNotTakeAMarkerForCommitted(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.append(within(7))
		r.roll()
		r.replicated(r.end())
		r.mark(record.Marker{ProducerID: 7, Commit: true})
		settle()
		equal(t, "the last stable offset", r.offsets().Stable, 0)
		r.stop()
		r.must(r.boot())
		r.depose()
		r.update(true)
		r.replicated(1)
		settle()
		if o := r.offsets(); o.Stable != 0 || o.TieredEnd != 0 {
			t.Fatalf("the marker at 1 is not committed: %+v", o)
		}
	})
}

// The bucket still describes the tiered end after the topic has become a compacted one.
func TestAReplicaFromAnEmptiedBucketMissesNoMarker(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		r.append(record.Build(record.None, &record.Producer{ID: 7, Transactional: true}, record.Record{Timestamp: 1, Key: []byte("a"), Value: []byte("1")}))
		r.roll()
		r.mark(record.Marker{ProducerID: 7, Commit: true})
		r.put("b")
		settle()
		_, err := r.log.DeleteBefore(t.Context(), 1)
		r.must(err)
		settle()
		r.cfg = compacted
		r.log.Configure(compacted)
		r.compact()
		pass(2 * tombstoneAge)
		r.agree(math.MaxInt64)
		r.compact()

		young := r.peer()
		defer young.kill()
		young.catchUp(r)
		equal(t, "the last stable offset", young.offsets().Stable, young.end())
	})
}

// With min.insync.replicas=2 the leader must wait for this follower.
func TestAFullFollowerGetsToTheMarkerThatWouldFreeItsDisk(t *testing.T) {
	simulatePair(t, tiered, func(t *testing.T, leader, follower *rig) {
		leader.append(within(7))
		leader.fill(30)
		follower.catchUp(leader)
		settle()
		leader.replicated(leader.end())
		usage, err := follower.disk.Usage(logDirPath)
		follower.must(err)
		follower.disk.SetCapacity(usage.Total - usage.Free + 1<<16 - 1)
		follower.log.home.allowance.Store(0)

		leader.fill(1)
		leader.mark(record.Marker{ProducerID: 7})
		for range 20 {
			_, err = follower.fetch(leader, 1<<20)
			leader.replicated(follower.tail().End)
			settle()
			follower.update(false)
			follower.log.Evict(math.MaxInt64)
		}
		if o := leader.offsets(); o.TieredEnd == 0 {
			t.Fatalf("nothing is uploaded, so the follower can evict nothing: %+v; it says %v", o, err)
		}
	})
}
