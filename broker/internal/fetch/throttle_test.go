package fetch

import (
	"testing"
	"time"

	"github.com/firn/firn/broker/internal/quota"
	"github.com/firn/firn/tier"
)

func TestAThrottledFetchIsEmptyAndItsSessionLosesNothing(t *testing.T) {
	run(t, roomy, 3, func(t *testing.T, r *rig) {
		id := r.open(fromStart(2)...)
		for _, p := range r.parts {
			p.add(10)
		}
		r.takeReads()
		r.caller.Grant.Throttle = 3 * time.Second
		got := r.fetch(forgetting(inSession(id, 1, at{2, 0}), 1))
		expect(t, got, "[]", 0)
		equal(t, "session and throttle time", [2]int32{got.SessionID, got.ThrottleMillis}, [2]int32{id, 3000})
		got = r.fetch(inSession(0, epochOpen, at{0, 0}))
		expect(t, got, "[]", 0)
		equal(t, "a full fetch's", [2]int32{got.SessionID, got.ThrottleMillis}, [2]int32{0, 3000})
		equal(t, "reads", r.takeReads(), 0)

		r.caller.Grant.Throttle = 0
		expect(t, r.fetch(inSession(id, 2)), "[0:10 2:10]", 0)
	})
}

func TestAGrantBoundsAFetchButForItsFirstBatch(t *testing.T) {
	run(t, roomy, 2, func(t *testing.T, r *rig) {
		r.parts[0].add(100, 10, 10, 10)
		r.parts[1].add(10)
		r.caller.Grant = quota.Grant{MaxBytes: 25, Downloads: new(tier.Allowance)}
		req := inSession(0, epochOpen, fromStart(2)...)
		req.MinBytes = 1000
		got := r.fetch(req)
		expect(t, got, "[0:100 1:0]", 0)
		equal(t, "the allowance", r.parts[0].last.Allowance, r.caller.Grant.Downloads)
		expect(t, r.fetch(inSession(got.SessionID, 1, at{0, 1})), "[1:10 0:10]", 0)

		r.caller.Grant = quota.Grant{}
		expect(t, r.fetch(inSession(got.SessionID, 2, at{0, 1})), "[1:10 0:30]", 0)
		equal(t, "the allowance once the quota is gone", r.parts[0].last.Allowance, nil)
	})
}

func TestAThrottledSessionKeepsNothingOfWhatItForgets(t *testing.T) {
	run(t, roomy, 2, func(t *testing.T, r *rig) {
		id := r.open(at{0, 0})
		r.parts[0].add(10)
		r.caller.Grant.Throttle = time.Minute
		for epoch := range int32(100) {
			r.fetch(forgetting(inSession(id, 1+epoch, at{1, 0}), 1))
		}
		equal(t, "entries that are due", len(r.sessions.slots[id].session.due), 1)
	})
}
