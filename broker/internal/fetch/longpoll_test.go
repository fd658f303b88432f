package fetch

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestEmptyPollLastsItsMaxWait(t *testing.T) {
	run(t, roomy, 2, func(t *testing.T, r *rig) {
		expect(t, r.fetch(request(fromStart(2)...)), "[0:0 1:0]", maxWait)
		equal(t, "reads", r.takeReads(), 2)
	})
}

func TestPollThatAsksForNothingDoesNotWait(t *testing.T) {
	run(t, roomy, 1, func(t *testing.T, r *rig) {
		noWait, noBytes := request(at{0, 0}), request(at{0, 0})
		noWait.MaxWaitMillis, noBytes.MinBytes = 0, 0
		expect(t, r.fetch(noWait), "[0:0]", 0)
		expect(t, r.fetch(noBytes), "[0:0]", 0)
		expect(t, r.fetch(request()), "[]", 0)
	})
}

func TestPollWakesOnAppend(t *testing.T) {
	run(t, roomy, 2, func(t *testing.T, r *rig) {
		done := r.start(request(fromStart(2)...))
		time.Sleep(time.Millisecond)
		r.parts[1].add(10)
		expect(t, <-done, "[0:0 1:10]", time.Millisecond)
	})
}

func TestPollWakesOnLostLeadership(t *testing.T) {
	run(t, roomy, 1, func(t *testing.T, r *rig) {
		done := r.start(request(at{0, 0}))
		r.parts[0].change(func() { r.parts[0].err = kerr.FencedLeaderEpoch })
		expect(t, <-done, "[0!FENCED_LEADER_EPOCH]", 0)
	})
}

func TestPollGathersMinBytesWithoutHoldingRecords(t *testing.T) {
	run(t, roomy, 3, func(t *testing.T, r *rig) {
		r.parts[2].add(40)
		req := request(fromStart(3)...)
		req.MinBytes = 100
		done := r.start(req)
		r.takeReads()
		for range 2 {
			r.parts[0].add(20)
			synctest.Wait()
			equal(t, "answered", len(done), 0)
			equal(t, "spans held while waiting", r.spans.Load(), 0)
			equal(t, "reads for one wake", r.takeReads(), 1)
		}
		r.parts[1].add(20)
		expect(t, <-done, "[0:40 1:20 2:40]", 0)
	})
}

func TestPollShortOfMinBytesReturnsWhatThereIs(t *testing.T) {
	run(t, roomy, 1, func(t *testing.T, r *rig) {
		r.parts[0].add(40)
		req := request(at{0, 0})
		req.MinBytes = 100
		expect(t, r.fetch(req), "[0:40]", maxWait)
	})
}

func TestOnlyTheFirstBatchIsOversizedAfterAWait(t *testing.T) {
	run(t, roomy, 2, func(t *testing.T, r *rig) {
		r.parts[1].add(2000)
		req := request(fromStart(2)...)
		req.MinBytes = 2005
		done := r.start(req)
		r.parts[0].add(10)
		expect(t, <-done, "[0:10 1:0]", 0)
	})
}

func TestPollDoesNotWaitForBytesThatItCannotReach(t *testing.T) {
	run(t, roomy, 3, func(t *testing.T, r *rig) {
		r.parts[0].add(10, 10)
		r.parts[0].segmentEnd = 1
		r.parts[1].add(900, 900)
		r.parts[2].add(50)
		for index, want := range []string{"[0:10]", "[1:900]"} {
			req := request(at{int32(index), 0})
			req.MinBytes = 5000
			expect(t, r.fetch(req), want, 0)
		}
		req := request(at{2, 0})
		req.MinBytes, req.MaxBytes = 5000, 50
		expect(t, r.fetch(req), "[2:50]", 0)
	})
}

func TestPollEndsWithItsContext(t *testing.T) {
	for cause, kept := range map[error]bool{context.Canceled: false, context.DeadlineExceeded: true} {
		run(t, roomy, 1, func(t *testing.T, r *rig) {
			ctx, cancel := context.WithCancelCause(t.Context())
			time.AfterFunc(time.Millisecond, func() { cancel(cause) })
			start := time.Now()
			resp := r.Fetch(ctx, inSession(0, epochOpen, at{0, 0}), Caller{})
			resp.Release()
			equal(t, "waited", time.Since(start), time.Millisecond)
			equal(t, "session kept after "+cause.Error(), resp.SessionID != 0, kept)
		})
	}
}

func TestColdPartitionNeverDelaysAHotOne(t *testing.T) {
	run(t, roomy, 2, func(t *testing.T, r *rig) {
		cold := r.parts[0]
		cold.cold = true
		cold.add(30)
		r.parts[1].add(10)
		expect(t, r.fetch(request(fromStart(2)...)), "[0:0 1:10]", 0)
		expect(t, r.fetch(request(at{0, 0}, at{1, 1})), "[0:0 1:0]", maxWait)

		done := r.start(request(at{0, 0}, at{1, 1}))
		cold.change(func() { cold.cold = false })
		expect(t, <-done, "[0:30 1:0]", 0)
	})
}

func TestHotBacklogDoesNotStarveAColdPartition(t *testing.T) {
	run(t, roomy, 2, func(t *testing.T, r *rig) {
		hot, cold := r.parts[0], r.parts[1]
		hot.add(100, 100, 100, 100)
		cold.cold = true
		cold.add(2000)
		fetch := func(id, epoch int32, positions ...at) reply {
			req := inSession(id, epoch, positions...)
			req.MaxBytes = 100
			return r.fetch(req)
		}
		first := fetch(0, epochOpen, fromStart(2)...)
		expect(t, first, "[0:100 1:0]", 0)
		expect(t, fetch(first.SessionID, 1, at{0, 1}), "[0:100]", 0)
		equal(t, "the cold partition is read first", cold.last.AtLeastOne, true)

		cold.change(func() { cold.cold = false })
		expect(t, fetch(first.SessionID, 2, at{0, 2}), "[1:2000]", 0)
		expect(t, fetch(first.SessionID, 3, at{1, 1}), "[0:100]", 0)
	})
}

func TestNoAppendIsMissedBetweenPolls(t *testing.T) {
	run(t, roomy, 1, func(t *testing.T, r *rig) {
		id := r.open(at{0, 0})
		for i := range int32(500) {
			go r.parts[0].add(1) // races with the read
			expect(t, r.fetch(inSession(id, i+1, at{0, int64(i)})), "[0:1]", 0)
		}
	})
}
