package fetch

import (
	"math"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func refused(t *testing.T, got reply, want *kerr.Error) {
	t.Helper()
	if got.ErrorCode != want.Code || got.SessionID != 0 || len(got.parts) != 0 {
		t.Fatalf("got code %d, session %d and %v, want only %s", got.ErrorCode, got.SessionID, got, want.Message)
	}
}

func forgetting(req *kmsg.FetchRequest, indexes ...int32) *kmsg.FetchRequest {
	req.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: topic, Partitions: indexes}}
	return req
}

func TestIncrementalResponseHoldsOnlyNews(t *testing.T) {
	run(t, roomy, 3, func(t *testing.T, r *rig) {
		id := r.open(fromStart(2)...)
		expect(t, r.fetch(inSession(id, 1)), "[]", maxWait)

		r.parts[1].add(10)
		expect(t, r.fetch(inSession(id, 2)), "[1:10]", 0)
		expect(t, r.fetch(inSession(id, 3)), "[1:10]", 0) // the client did not move on
		expect(t, r.fetch(inSession(id, 4, at{1, 1})), "[]", maxWait)

		r.parts[1].change(func() { r.parts[1].start = 1 })
		expect(t, r.fetch(inSession(id, 5)), "[1:0]", maxWait)
		expect(t, r.fetch(inSession(id, 6, at{2, 0})), "[2:0]", maxWait)
	})
}

func TestLargeSessionReadsOnlyWhatWoke(t *testing.T) {
	run(t, roomy, 5000, func(t *testing.T, r *rig) {
		id := r.open(fromStart(5000)...)
		r.takeReads()
		done := r.start(inSession(id, 1))
		r.parts[4321].add(10)
		expect(t, <-done, "[4321:10]", 0)
		equal(t, "reads", r.takeReads(), 1)
	})
}

func TestPartitionsTakeTurnsUnderATightLimit(t *testing.T) {
	run(t, Config{MaxBytes: 10, SessionSlots: 1, SessionPartitions: 3}, 3, func(t *testing.T, r *rig) {
		for _, p := range r.parts {
			p.add(10)
		}
		id := r.open(fromStart(3)...)
		for i, want := range []string{"[1:10]", "[2:10]", "[0:10]", "[1:10]"} {
			expect(t, r.fetch(inSession(id, int32(i+1))), want, 0)
		}
	})
}

func TestForgottenPartitionsLeaveAndAnEmptySessionEnds(t *testing.T) {
	run(t, roomy, 2, func(t *testing.T, r *rig) {
		id := r.open(fromStart(2)...)
		r.parts[0].add(10)
		expect(t, r.fetch(forgetting(inSession(id, 1), 0, 7)), "[]", maxWait)
		equal(t, "watchers", r.watchers(), 1)

		last := r.fetch(forgetting(inSession(id, 2), 1))
		expect(t, last, "[]", 0)
		equal(t, "session", last.SessionID, 0)
		refused(t, r.fetch(inSession(id, 3)), kerr.FetchSessionIDNotFound)
	})
}

func TestSessionRefusals(t *testing.T) {
	run(t, roomy, 1, func(t *testing.T, r *rig) {
		id := r.open(at{0, 0})
		refused(t, r.fetch(inSession(0, 1)), kerr.FetchSessionIDNotFound)
		refused(t, r.fetch(inSession(id, 2)), kerr.InvalidFetchSessionEpoch)
		refused(t, r.fetch(byID(inSession(id, 1), topicID)), kerr.FetchSessionTopicIDError)

		done := r.start(inSession(id, 1))
		refused(t, r.fetch(inSession(id, 1)), kerr.InvalidFetchSessionEpoch)
		refused(t, r.fetch(inSession(id, 2)), kerr.InvalidFetchSessionEpoch)
		equal(t, "session of the request that was in order", (<-done).SessionID, id)
	})
}

func TestSessionByTopicID(t *testing.T) {
	run(t, roomy, 1, func(t *testing.T, r *rig) {
		id := r.fetch(byID(inSession(0, epochOpen, at{0, 0}), topicID)).SessionID
		r.parts[0].add(10)
		got := r.fetch(byID(inSession(id, 1), topicID))
		expect(t, got, "[0:10]", 0)
		equal(t, "topic", got.Topics[0].ID, topicID)
		refused(t, r.fetch(inSession(id, 2)), kerr.FetchSessionTopicIDError)
	})
}

func TestEpochWrapsToOne(t *testing.T) {
	run(t, roomy, 1, func(t *testing.T, r *rig) {
		id := r.open(at{0, 0})
		r.sessions.slots[id].epoch = math.MaxInt32
		expect(t, r.fetch(inSession(id, math.MaxInt32)), "[]", maxWait)
		expect(t, r.fetch(inSession(id, 1)), "[]", maxWait)
	})
}

func TestFullFetchEndsTheSessionItNamesEvenMidPoll(t *testing.T) {
	run(t, roomy, 1, func(t *testing.T, r *rig) {
		id := r.open(at{0, 0})
		done := r.start(inSession(id, 1))
		equal(t, "session", r.fetch(inSession(id, epochNone)).SessionID, 0)
		<-done
		equal(t, "watchers", r.watchers(), 0)
		refused(t, r.fetch(inSession(id, 2)), kerr.FetchSessionIDNotFound)
	})
}

func TestErrorRepeatsUntilThePartitionIsBack(t *testing.T) {
	run(t, roomy, 1, func(t *testing.T, r *rig) {
		id := r.open(at{0, 0})
		r.parts[0].change(func() { r.parts[0].err = kerr.UnknownTopicOrPartition })
		expect(t, r.fetch(inSession(id, 1)), "[0!UNKNOWN_TOPIC_OR_PARTITION]", 0)
		expect(t, r.fetch(inSession(id, 2)), "[0!UNKNOWN_TOPIC_OR_PARTITION]", 0)
		r.parts[0] = r.newPartition()
		expect(t, r.fetch(inSession(id, 3)), "[0:0]", maxWait)
	})
}

func TestSessionFollowsAPartitionThatWasReopened(t *testing.T) {
	run(t, roomy, 1, func(t *testing.T, r *rig) {
		id, old := r.open(at{0, 0}), r.parts[0]
		r.parts[0] = r.newPartition()
		r.parts[0].add(10)
		old.change(func() { old.err = kerr.NotLeaderForPartition })
		expect(t, r.fetch(inSession(id, 1)), "[0:10]", 0)
		equal(t, "watchers of the closed partition", len(old.watchers), 0)
	})
}

func TestFullCacheEvictsTheStaleAndThenTheSmall(t *testing.T) {
	run(t, Config{MaxBytes: 100, SessionSlots: 1, SessionPartitions: 3}, 3, func(t *testing.T, r *rig) {
		small := r.open(fromStart(2)...)
		equal(t, "session that would evict a young one", r.open(fromStart(3)...), 0)

		time.Sleep(grace + time.Second)
		r.fetch(inSession(small, 1))
		equal(t, "session that would evict a larger one", r.open(fromStart(1)...), 0)
		large := r.open(fromStart(3)...)
		refused(t, r.fetch(inSession(small, 2)), kerr.FetchSessionIDNotFound)
		expect(t, r.fetch(inSession(large, 1)), "[]", maxWait)

		time.Sleep(grace + time.Second)
		equal(t, "refused beside a stale session", r.open(fromStart(1)...) == 0, false)
		refused(t, r.fetch(inSession(large, 2)), kerr.FetchSessionIDNotFound)
		equal(t, "watchers", r.watchers(), 1)
	})
}

func TestSessionsCannotOutgrowTheirMemory(t *testing.T) {
	run(t, roomy, 3, func(t *testing.T, r *rig) {
		r.sessions = newCache(10, 2*(entryBytes+len(topic)))
		equal(t, "session over the budget", r.open(fromStart(3)...), 0)

		id := r.open(fromStart(2)...)
		expect(t, r.fetch(inSession(id, 1, at{2, 0})), "[2:0]", maxWait)
		refused(t, r.fetch(inSession(id, 2)), kerr.FetchSessionIDNotFound)
		equal(t, "bytes accounted for", r.sessions.bytes, 0)
	})
}

func TestASessionCannotGrowPastWhatARequestMayName(t *testing.T) {
	run(t, Config{MaxBytes: 100, SessionSlots: 1, SessionPartitions: 2}, 3, func(t *testing.T, r *rig) {
		id := r.open(at{0, 0})
		expect(t, r.fetch(inSession(id, 1, at{1, 0})), "[1:0]", maxWait)
		refused(t, r.fetch(inSession(id, 2, at{2, 0})), kerr.FetchSessionIDNotFound)
		equal(t, "bytes accounted for", r.sessions.bytes, 0)
	})
}

func TestASessionThatIsDroppedCountsUntilItsPollEnds(t *testing.T) {
	run(t, roomy, 2, func(t *testing.T, r *rig) {
		r.sessions = newCache(10, 2*(entryBytes+len(topic)))
		id := r.open(fromStart(2)...)
		done := r.start(inSession(id, 1))
		r.fetch(inSession(id, epochNone))
		r.sessions.mu.Lock()
		equal(t, "bytes accounted for", r.sessions.bytes, r.sessions.maxBytes)
		r.sessions.mu.Unlock()
		<-done
		equal(t, "bytes accounted for afterwards", r.sessions.bytes, 0)
	})
}
