package group

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
)

var loading = kerr.CoordinatorLoadInProgress.Error()

// restoredSite has group g in its bucket, with the offsets that draw returns.
func restoredSite(t *testing.T, draw func(*site) []Offset) *site {
	s := newSite(t)
	s.restore = &meta.Restore{OffsetsTopic: s.image().Topic(Topic).ID}
	var c Copier
	for _, o := range draw(s) {
		c.Add("g", o)
	}
	s.restored = map[int32]Copy{home("g"): c.Copy(1)}
	return s
}

func twoOffsets(s *site) []Offset { return []Offset{s.offset("a", 0, 10), s.offset("b", 0, 20)} }

func TestNobodyIsAnsweredUntilTheRestoredOffsetsAreCommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := restoredSite(t, twoOffsets)
		s.down, s.logs[home("g")].lagging = true, true
		s.start()
		defer s.Close()
		s.pass(time.Minute)
		same(t, "with the store down", s.served("g"), loading)
		expect(t, "a commit", s.send(outsider("g"), "a", 0), kerr.CoordinatorLoadInProgress)

		s.do(func() { s.down = false })
		s.pass(time.Minute)
		same(t, "until the followers have them", s.served("g"), kerr.CoordinatorNotAvailable.Error())
		for _, save := range s.saves {
			if _, ok := save.copies[home("g")]; ok {
				t.Fatal("a copy has replaced the restored one before the refill was committed")
			}
		}
		s.lag(home("g"), false)
		same(t, "then", s.served("g"), "a=10 b=20")
	})
}

func TestAFailoverBringsBackNoRestoredOffsetAndNeedsNoBucket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := restoredSite(t, twoOffsets)
		s.start()
		defer s.Close()
		s.do(func() { s.down = true })
		s.commit("g", "a", 3)
		s.elect(home("g"), 2, 1)
		same(t, "after a commit", s.served("g"), "a=3 b=20")
		expect(t, "a deletion", s.Delete(t.Context(), "g"), nil)
		s.elect(home("g"), 2, 1)
		same(t, "after a deletion", s.served("g"), "")
		s.elect(home("other"), 2, 1)
		same(t, "a partition that had no offsets", s.served("other"), "")
		same(t, "reads of the bucket", s.reads, sitePartitions)
	})
}

func TestARefillThatIsCutShortAtAnyBatchIsDoneAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const offsets = 100
		s := restoredSite(t, func(s *site) (all []Offset) {
			for i := range int32(offsets) {
				o := s.offset("a", i, 1)
				o.Metadata = strings.Repeat("m", 30<<10)
				all = append(all, o)
			}
			return all
		})
		s.start()
		defer s.Close()
		l := &s.logs[home("g")]
		whole := l.batches
		if len(whole) < 3 {
			t.Fatalf("the refill took %d batches, which is too few to cut", len(whole))
		}
		for kept := range whole {
			s.do(func() { l.batches = slices.Clone(whole[:kept]); l.committed = l.end() })
			s.elect(home("g"), 2, 1)
			same(t, "offsets", strings.Count(s.served("g"), "a=1"), offsets)
		}
		listed, err := s.List(t.Context())
		expect(t, "a listing", err, nil)
		same(t, "groups", len(listed), 1)
	})
}

func TestRestoredOffsetsGetTheirWholeRetentionAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := restoredSite(t, func(s *site) []Offset {
			o := twoOffsets(s)
			o[0].Committed = 1000
			o[1].Committed, o[1].Expires = 1000, 1000+(2*retention).Milliseconds()
			return o
		})
		s.start()
		defer s.Close()
		s.pass(retention - time.Minute)
		same(t, "within the broker's retention", s.served("g"), "a=10 b=20")
		s.pass(retention)
		same(t, "within the client's own", s.served("g"), "b=20")
		s.pass(2 * checkEvery)
		same(t, "after both", s.served("g"), "")
	})
}

func TestALaterOffsetsTopicIsNotRefilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := restoredSite(t, twoOffsets)
		s.restore.OffsetsTopic = meta.NewTopicID()
		s.start()
		defer s.Close()
		same(t, "the group", s.served("g"), "")
		same(t, "reads of the bucket", s.reads, 0)
	})
}

func TestWithKeptDisksASurvivingLogStandsAndTheOthersAreClampedToTheLeadersEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := restoredSite(t, func(s *site) []Offset {
			return append(twoOffsets(s), Offset{Partition: Partition{"gone", 0}, TopicID: meta.NewTopicID(), Offset: 1})
		})
		restore := s.restore
		s.restore = nil
		s.start()
		s.commit("survivor", "a", 99)
		s.Close()

		var stale Copier
		stale.Add("survivor", s.offset("a", 0, 1))
		s.restored[home("survivor")] = stale.Copy(1)
		s.restore, restore.Kept = restore, []int32{1}
		s.ends = map[meta.PartitionID]meta.LogEnd{s.offset("a", 0, 0).partitionID(): {Offset: 15}}
		s.start()
		defer s.Close()
		same(t, "the surviving group", s.served("survivor"), "a=99")
		same(t, "until every leader has answered", s.served("g"), loading)
		b := s.offset("b", 0, 0).partitionID()
		s.do(func() { s.ends[b] = meta.LogEnd{Offset: 15} })
		s.pass(time.Second)
		same(t, "the group from the bucket", s.served("g"), "a=10 b=15")
	})
}

func TestAnOffsetKeepsItsEpochOnlyWhereTheRestoredLogBearsItOut(t *testing.T) {
	type at struct {
		offset int64
		epoch  int32
	}
	for from, want := range map[at]at{
		{15, 3}: {15, 3}, {20, 4}: {20, 4}, {10, 2}: {10, 2}, {15, -1}: {15, -1}, {-1, -1}: {-1, -1},
		{21, 4}: {20, -1}, {30, 9}: {20, -1}, {20, 5}: {20, -1}, {9, 1}: {10, -1},
	} {
		got := Offset{Offset: from.offset, LeaderEpoch: from.epoch}.Within(Extent{Start: 10, End: 20, LastEpoch: 4})
		if got := (at{got.Offset, got.LeaderEpoch}); got != want {
			t.Errorf("%v becomes %v, want %v", from, got, want)
		}
	}
}
