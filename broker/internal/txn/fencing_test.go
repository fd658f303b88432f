package txn

import (
	"math"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
)

func TestASuccessorAbortsAndFences(t *testing.T) {
	r := newRig(t)
	zombie := r.begin(0)
	_, err := r.tryInit(Nobody)
	expect(t, "an init before the markers are in", err, kerr.ConcurrentTransactions)
	r.complete()
	equal(t, "the marker", r.markers[0], sent{record.Marker{ProducerID: zombie.ID, ProducerEpoch: 1, CoordinatorEpoch: 1, Bumped: true}, a0})
	successor, err := r.tryInit(Nobody)
	expect(t, "an init", err, nil)
	expect(t, "the successor's addition", r.tryAdd(successor, a0), nil)

	for range 2 {
		expect(t, "an addition", r.tryAdd(zombie, a0), kerr.ProducerFenced)
		for _, bump := range []bool{false, true} {
			_, err = r.tryEnd(zombie, true, bump)
			expect(t, "a commit", err, kerr.ProducerFenced)
		}
		_, err = r.tryInit(zombie)
		expect(t, "an init", err, kerr.ProducerFenced)
		equal(t, "the successor's transaction", r.entries[id].Phase, ongoing)
		r.failOver()
	}
}

func TestARetryGetsTheSameAnswerFromAnyCoordinator(t *testing.T) {
	for _, epoch := range []int16{0, lastUsableEpoch} {
		r := newRig(t)
		p := r.begin(epoch)
		next, err := r.tryEnd(p, true, true)
		expect(t, "a commit", err, nil)
		equal(t, "a new producer id", next.ID != p.ID, epoch == lastUsableEpoch)
		expect(t, "the next transaction, too soon", r.tryAdd(next, a0), kerr.ConcurrentTransactions)
		for _, between := range []func(){func() {}, r.failOver, func() { r.pass(0); r.complete() }, r.failOver} {
			between()
			again, err := r.tryEnd(p, true, true)
			expect(t, "a retry", err, nil)
			equal(t, "its answer", again, next)
			_, err = r.tryEnd(p, false, true)
			expect(t, "a change of mind", err, kerr.InvalidTxnState)
		}
		equal(t, "the marker", r.markers[0].Marker, record.Marker{ProducerID: p.ID, ProducerEpoch: epoch + 1, CoordinatorEpoch: 2, Commit: true, Bumped: true})

		expect(t, "the next transaction", r.tryAdd(next, a0), nil)
		if _, err = r.tryEnd(p, true, true); err == nil || r.entries[id].Phase != ongoing {
			t.Fatal("a late commit ended the next transaction")
		}
	}
}

func TestAnInitCanBeRepeated(t *testing.T) {
	for _, epoch := range []int16{0, lastUsableEpoch} {
		r := newRig(t)
		p := r.begin(epoch)
		_, err := r.tryEnd(p, false, false)
		expect(t, "an abort", err, nil)
		r.complete()
		first, err := r.tryInit(p)
		expect(t, "an init", err, nil)
		r.failOver()
		second, err := r.tryInit(p)
		expect(t, "its retry", err, nil)
		if first != second || first == p || first.Epoch == math.MaxInt16 {
			t.Fatalf("after %+v came %+v and %+v", p, first, second)
		}
	}
}

func TestATimeoutAbortsAndLetsItsProducerGoOn(t *testing.T) {
	r := newRig(t)
	p := r.begin(0)
	r.pass(timeout / 2)
	expect(t, "an addition", r.tryAdd(p, b0), nil)
	r.failOver()
	r.pass(timeout/2 - time.Millisecond)
	equal(t, "just before the timeout", r.entries[id].Phase, ongoing)
	r.pass(time.Millisecond)
	r.complete()
	equal(t, "at the timeout", r.entries[id].Phase, completeAbort)
	equal(t, "the markers", len(r.markers), 2)
	equal(t, "the timeouts", r.timedOut.Load(), 1)

	_, err := r.tryEnd(p, true, true)
	expect(t, "a commit", err, kerr.InvalidTxnState)
	next, err := r.tryInit(p)
	expect(t, "an init", err, nil)
	equal(t, "the next producer", next, Producer{p.ID, 1})
}

func TestATimeoutInTheLastEpochWaitsForAProducerID(t *testing.T) {
	r := newRig(t)
	r.begin(lastUsableEpoch)
	r.noIDs = true
	r.pass(2 * timeout)
	equal(t, "without an id", r.entries[id].Phase, ongoing)
	r.noIDs = false
	r.pass(idRetry)
	equal(t, "with one", r.entries[id].Phase, prepareAbort)
}

func TestAnIDExpiresOnlyBetweenTransactions(t *testing.T) {
	r := newRig(t)
	p := r.begin(0)
	_, err := r.tryEnd(p, true, false)
	expect(t, "a commit", err, nil)
	r.pass(2 * idExpiry)
	r.complete()
	r.pass(idExpiry - time.Millisecond)
	equal(t, "the ids", len(r.entries), 1)
	r.pass(time.Millisecond)
	r.failOver()
	expect(t, "an addition", r.tryAdd(p, a0), kerr.InvalidProducerIDMapping)
}

func TestAZombieCannotComeBackWhileItsSuccessorBacksOff(t *testing.T) {
	r := newRig(t)
	zombie := r.begin(0)
	_, err := r.tryInit(Nobody)
	expect(t, "the successor's init", err, kerr.ConcurrentTransactions)
	r.complete()
	if p, err := r.tryEnd(zombie, false, true); err == nil {
		t.Errorf("the zombie's abort gave it %+v", p)
	}
	if p, err := r.tryInit(zombie); err == nil {
		t.Errorf("the zombie's init gave it %+v, with which an addition gets %v", p, r.tryAdd(p, a0))
	}
}
