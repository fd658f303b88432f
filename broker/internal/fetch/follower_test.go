package fetch

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/replica/isr"
	"github.com/firn/firn/protocol"
)

func asFollower(req *kmsg.FetchRequest) *kmsg.FetchRequest {
	byID(req, topicID).Version = firstVersionWithProcess
	req.ReplicaState.ID, req.ReplicaState.Epoch = 2, 9
	protocol.SetConnection(req, 4)
	return req
}

func TestAFollowerGetsASessionWhenConsumersHaveTakenThemAll(t *testing.T) {
	run(t, Config{MaxBytes: 1 << 20, SessionSlots: 1, SessionPartitions: 1}, 1, func(t *testing.T, r *rig) {
		r.sessions.maxBytes = entryBytes + len(topic)
		r.open(at{0, 0})
		equal(t, "a second consumer's session", r.open(at{0, 0}), 0)
		equal(t, "the follower has a session", r.fetch(asFollower(inSession(0, epochOpen, at{0, 0}))).SessionID != 0, true)
		equal(t, "who read", r.parts[0].last.Follower, isr.Process{ID: 2, Start: 9})
		equal(t, "on which connection", r.parts[0].last.Connection, 4)
	})
}

func TestAConsumersSessionNeverEvictsAFollowers(t *testing.T) {
	run(t, Config{MaxBytes: 1 << 20, SessionSlots: 1, SessionPartitions: 3}, 3, func(t *testing.T, r *rig) {
		id := r.fetch(asFollower(inSession(0, epochOpen, at{0, 0}))).SessionID
		time.Sleep(grace + time.Second)
		r.sessions.slots[id].used = time.Now()
		equal(t, "a larger consumer's session", r.open(fromStart(3)...), 0)
		equal(t, "the follower's session", r.fetch(asFollower(inSession(id, 1))).SessionID, id)
	})
}

func TestANewHighWatermarkEndsAWaitOnlyIfItIsAwaited(t *testing.T) {
	run(t, roomy, 1, func(t *testing.T, r *rig) {
		r.parts[0].cold = true // so that no records come with it
		id := r.open(at{0, 0})
		done := r.start(inSession(id, 1))
		r.parts[0].add(10)
		expect(t, <-done, "[0:0]", maxWait)

		r.parts[0].eager = true
		done = r.start(inSession(id, 2))
		r.parts[0].add(10)
		expect(t, <-done, "[0:0]", 0)
		expect(t, r.fetch(inSession(id, 3)), "[]", maxWait)
	})
}

func TestAReaderIsSentElsewhereAtOnce(t *testing.T) {
	run(t, roomy, 1, func(t *testing.T, r *rig) {
		r.parts[0].elsewhere = new(int32(3))
		req := request(at{0, 0})
		req.Rack = "west"
		got := r.fetch(req)
		expect(t, got, "[0:0]", 0)
		equal(t, "the rack", r.parts[0].last.Rack, "west")
		equal(t, "the replica to read", *got.parts[0].ReadReplica, 3)
	})
}
