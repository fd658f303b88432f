package integration

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// Aiven 820.
func TestAHungUploadTimesOutAndIsRetried(t *testing.T) {
	stall := harness.Size(harness.Settings{"remote.storage.stall.timeout.ms": "1000"}, nil)
	onEachStore(t, stall, func(t *testing.T, r *storeRig) {
		stuck := keysOf("hung", `0/.*\.log$`)
		r.store.Inject(storeproxy.Fault{Hang: true}, stuck, storeproxy.First(1))
		// Holding the retries too keeps the partition stuck however slow the other is.
		retries := r.store.Inject(storeproxy.Fault{Hold: true}, stuck)
		ledger := r.NewTopic("hung", 2, harness.EvictAtOnce())
		r.write(ledger, smallSegments(3))
		r.roll(ledger)

		r.awaitCount("records of the other partition evicted", 3, func() int { return int(r.Offsets("hung", harness.EarliestLocal)[1]) })
		r.awaitMetric(1, "firn_store_requests_total", `op="put"`, `result="stalled"`)
		r.awaitCount("attempts", 2, retries.Hits)
		r.expectLocalStart("hung", 0)
		if pending, lag := r.Metric("firn_upload_pending_segments"), r.Metric("firn_upload_lag_seconds"); pending != 1 || lag <= 0 {
			t.Errorf("the metrics show %v segments that have waited %v s", pending, lag)
		}

		retries.Lift()
		r.AwaitCold("hung")
		r.awaitTidy(ledger)
		r.Verify(ledger)
	})
}

// KafScale 112.
func TestAStrayObjectDoesNotKeepAPartitionFromLoading(t *testing.T) {
	onEachStore(t, harness.Settings{"remote.storage.delete.delay.ms": anHour}, func(t *testing.T, r *storeRig) {
		// Each object of an upload fails in turn, in a partition that has a
		// manifest to load and in one that has nothing but what is left over.
		tiered := map[*harness.Ledger]int64{}
		var rules []*storeproxy.Rule
		for _, object := range []string{"meta", "log", "json"} {
			old, fresh := r.coldTopic(object+"-old", 1, smallSegments(2), nil), r.NewTopic(object+"-fresh", 1, harness.EvictAtOnce())
			for _, ledger := range []*harness.Ledger{old, fresh} {
				tiered[ledger] = ledger.End()[0]
				// An object that is stored and reported as failed is a stray too.
				fault := storeproxy.Fault{Refuse: storeproxy.InternalError}
				if ledger == old {
					fault = storeproxy.Fault{LoseAnswer: true}
				}
				rules = append(rules, r.store.Inject(fault, storePuts, keysOf(ledger.Topic, `.*\.`+object+`$`)))
				r.write(ledger, smallSegments(2))
				r.roll(ledger)
			}
		}
		for _, rule := range rules {
			r.awaitCount("failed PUTs", 2, rule.Hits)
		}

		r.Settings["remote.storage.delete.delay.ms"] = "100"
		r.Restart()
		for ledger, end := range tiered {
			r.write(ledger, smallSegments(2))
			r.Verify(ledger)
			r.expectLocalStart(ledger.Topic, end)
		}

		for _, rule := range rules {
			rule.Lift()
		}
		for ledger := range tiered {
			r.MakeCold(ledger.Topic)
			r.awaitTidy(ledger)
			r.Verify(ledger)
		}
	})
}

func TestUploadsAndDeletesOutlastLostAnswers(t *testing.T) {
	onEachStore(t, nil, func(t *testing.T, r *storeRig) {
		seen := map[string]bool{}
		lost := r.store.Inject(storeproxy.Fault{LoseAnswer: true}, storeproxy.Writes(), func(req storeproxy.Request) bool {
			call := fmt.Sprint(req.Op, req.Key)
			defer func() { seen[call] = true }()
			return !seen[call]
		})
		ledger := r.coldTopic("lossy", 1, mebibytes(17), nil)
		r.write(ledger, smallSegments(1))
		r.MakeCold("lossy")
		r.awaitTidy(ledger)
		r.Verify(ledger)
		if lost.Hits() < 8 {
			t.Errorf("only %d answers were lost", lost.Hits())
		}
	})
}

// Aiven 694.
func TestAStoreThatDemandsMD5AndRefusesTrailersWorks(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		r := newStoreRig(t, bucket)
		r.store.DemandMD5()
		r.Start()
		ledger := r.NewTopic("strict", 1, harness.EvictAtOnce())
		for _, load := range []harness.Load{smallSegments(1), mebibytes(2), mebibytes(17)} {
			r.write(ledger, load)
			r.roll(ledger)
		}
		r.AwaitCold("strict")
		r.Verify(ledger)

		r.AlterTopic("strict", harness.Settings{"retention.ms": "1"})
		r.awaitRemoteStart("strict", -1)
		r.awaitTidy(ledger)
		for _, op := range []storeproxy.Op{storeproxy.Put, storeproxy.PutPart, storeproxy.Delete} {
			r.awaitRequests(fmt.Sprint("accepted requests to ", op), 1, storeproxy.Ops(op), storeproxy.Request.OK)
		}
		if sent := r.store.Requests(func(req storeproxy.Request) bool { return req.Trailer }); len(sent) > 0 {
			t.Errorf("these had trailers: %v", sent)
		}
	})
}

// Aiven 538.
func TestThrottledCallsBackOffAdvanceAndAreCounted(t *testing.T) {
	onEachStore(t, nil, func(t *testing.T, r *storeRig) {
		limits := map[storeproxy.Op]*storeproxy.Rule{}
		for _, op := range []storeproxy.Op{storeproxy.Put, storeproxy.Get} {
			limits[op] = r.store.Inject(storeproxy.Fault{Refuse: storeproxy.SlowDown}, storeproxy.Ops(op), keysOf("busy", ""),
				storeproxy.Above(harness.Size(6, 20), harness.Size(400*time.Millisecond, time.Second)))
			// The short form has too few calls to be sure of passing the rate.
			r.store.Inject(storeproxy.Fault{Refuse: storeproxy.SlowDown}, storeproxy.Ops(op), keysOf("busy", ""), storeproxy.First(2))
		}
		ledger := r.coldTopic("busy", 2, smallSegments(harness.Size(3, 60)), harness.SegmentPerBatch())
		r.Verify(ledger)

		for op, limit := range limits {
			t.Logf("%d of %s were above the rate", limit.Hits(), op)
			if harness.Full() && limit.Hits() == 0 {
				t.Errorf("no %s was above the rate", op)
			}
		}

		throttled := func(req storeproxy.Request) bool { return req.Status == storeproxy.SlowDown.Status }
		for _, op := range []storeproxy.Op{storeproxy.Put, storeproxy.Get} {
			harness.Eventually(t, "every refusal is counted", func() error {
				refused := len(r.store.Requests(storeproxy.Ops(op), throttled))
				counted := r.Metric("firn_store_requests_total", "op="+strconv.Quote(string(op)), `result="throttled"`)
				if refused == 0 || counted != float64(refused) {
					return fmt.Errorf("%v of %d for %s", counted, refused, op)
				}
				return nil
			})
		}
		const leastPause = 50 * time.Millisecond
		requests := r.store.Requests(keysOf("busy", ""))
		for i, refused := range requests {
			again := slices.IndexFunc(requests[i+1:], func(req storeproxy.Request) bool { return req.Op == refused.Op && req.Key == refused.Key })
			if !throttled(refused) || again < 0 {
				continue
			}
			if pause := requests[i+1+again].Began.Sub(refused.Began); pause < leastPause {
				t.Errorf("%v came again after only %v", refused, pause)
			}
		}
	})
}
