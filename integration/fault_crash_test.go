package integration

import (
	"testing"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// KAFKA-15351.
func TestColdRecordsOutlastARestart(t *testing.T) {
	onEachStore(t, nil, func(t *testing.T, r *storeRig) {
		ledger := r.coldTopic("kept", 2, smallSegments(harness.Size(4, 100)), harness.SegmentPerBatch())
		for _, stop := range []func(){r.Stop, r.Kill} {
			stop()
			r.Start()
			r.expectOffset("kept", harness.Earliest, 0)
			r.expectLocalStart("kept", ledger.End()[0])
			r.Verify(ledger)

			// A log start that had moved would show in what the next commit drops.
			r.write(ledger, smallSegments(2))
			r.MakeCold("kept")
			r.awaitTidy(ledger)
		}
		r.Verify(ledger)
	})
}

// KAFKA-16511, Aiven 590.
func TestAKillAtAnyStoreCallLeavesJustWhatTheManifestLists(t *testing.T) {
	onEachStore(t, neverStalls(), func(t *testing.T, r *storeRig) {
		r.killAtEachCall(smallSegments(3), storeproxy.Put, storeproxy.Delete)
	})
}

// KAFKA-16511, Aiven 590.
func TestAKillDuringAMultipartUploadLeavesNoParts(t *testing.T) {
	onEachStore(t, neverStalls(), func(t *testing.T, r *storeRig) {
		if harness.Full() {
			r.killAtEachCall(mebibytes(17), storeproxy.BeginUpload, storeproxy.PutPart, storeproxy.CompleteUpload)
			return
		}
		ledger := r.NewTopic("cut", 1, harness.EvictAtOnce())
		if _, killed := r.killAt(ledger, mebibytes(17), false, storeproxy.Ops(storeproxy.CompleteUpload)); !killed {
			t.Fatal("no upload came to be completed")
		}
		r.Verify(ledger)
	})
}

// killAtEachCall uploads load again and again, and kills the broker just after
// each store call in turn and, in the full form, just before it too. The calls
// must include all of ops.
func (r *storeRig) killAtEachCall(load harness.Load, ops ...storeproxy.Op) {
	ledger := r.coldTopic("cut", 1, smallSegments(1), nil)
	r.awaitTidy(ledger)
	type moment struct {
		op    storeproxy.Op
		after bool
	}
	met := map[moment]bool{}
	sides := harness.Size([]bool{true}, []bool{false, true})
	for round := 0; ; round++ {
		after := sides[round%len(sides)]
		call, killed := r.killAt(ledger, load, after, storeproxy.Nth(round/len(sides)+1))
		if !killed {
			break
		}
		met[moment{call.Op, after}] = true
	}
	// The sweep goes by the clock. Its calls shift the count in some rounds, which can
	// then step over a call.
	for _, op := range ops {
		for _, after := range sides {
			if met[moment{op, after}] {
				continue
			}
			if _, killed := r.killAt(ledger, load, after, storeproxy.Ops(op)); !killed {
				r.t.Errorf("the broker was never killed at a %s", op)
			}
		}
	}
	r.AwaitCold(ledger.Topic)
	r.Verify(ledger)
}

// killAt has load uploaded as one segment. If a store call matches, it kills the
// broker before the call lands, or after it and before its answer, and starts
// it again. Either way it returns once the bucket is tidy.
func (r *storeRig) killAt(ledger *harness.Ledger, load harness.Load, after bool, match storeproxy.Match) (call storeproxy.Request, killed bool) {
	reached, dead := make(chan storeproxy.Request, 1), make(chan struct{})
	freeze := func(req storeproxy.Request) {
		reached <- req
		select {
		case <-dead:
		case <-r.t.Context().Done():
		}
	}
	fault := storeproxy.Fault{Before: freeze, Hang: true}
	if after {
		fault = storeproxy.Fault{After: freeze}
	}
	rule := r.store.Inject(fault, keysOf(ledger.Topic, ""), match, storeproxy.First(1))
	r.write(ledger, load)
	r.roll(ledger)
	harness.Eventually(r.t, "the upload has reached the call, or its end", func() error {
		if rule.Hits() > 0 {
			return nil
		}
		return r.tidy(ledger.Topic, 0, ledger.End()[0])
	})
	if rule.Lift(); rule.Hits() == 0 {
		return call, false
	}

	call = <-reached
	r.t.Logf("killing the broker at %v", call)
	r.Kill()
	close(dead)
	r.Start()
	// A manifest can be tidy and yet uncommitted.
	r.AwaitUploaded(ledger.Topic)
	r.awaitTidy(ledger)
	return call, true
}
