package integration

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

func TestWithMinIOStoppedTheHotTierServesAndAllHealsUnaided(t *testing.T) {
	t.Parallel()
	for _, driver := range harness.Drivers() {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			minio := harness.StartMinIO(t)
			r := newStoreRig(t, minio.NewBucket(t, driver), harness.Settings{"remote.storage.endpoint": minio.URL})
			r.Start()
			load := smallSegments(harness.Size(5, 200))
			ledger := r.coldTopic("outage", 2, load, harness.SegmentPerBatch())
			tiered := ledger.End()
			serves := func() {
				t.Helper()
				r.write(ledger, load)
				r.VerifyFrom(ledger, tiered)
				r.expectOffset("outage", harness.Earliest, 0)
				r.expectOffset("outage", harness.LatestTiered, tiered[0]-1)
				r.expectLocalStart("outage", tiered[0])
				if status, body := r.Get("/readyz"); status != http.StatusOK {
					t.Errorf("/readyz answers %d: %s", status, body)
				}
			}

			minio.Stop()
			r.write(ledger, load)
			// The audit goes by what is acknowledged when it ends, so it reads to a later end.
			cold, audit := r.Consumer("outage", ledger.Start()), ledger.Audit(ledger.Start())
			end := harness.Offsets{0: 4 * tiered[0], 1: 4 * tiered[1]}
			finish := harness.InBackground(t, "read through the outage", func(ctx context.Context) error {
				return errors.Join(harness.Drain(ctx, cold, ledger.Start(), end, audit.Observe), audit.Err())
			})
			r.awaitMetric(harness.Size(1, 10), "firn_upload_errors_total")
			r.awaitMetric(harness.Size(8, 60), "firn_store_requests_total", `op="get"`, `result="error"`)
			serves()

			// Now the broker cannot even read its manifests.
			r.Restart()
			r.awaitSaid(r.Log, "remote.storage.endpoint")
			serves()

			minio.Start(t)
			finish()
			r.AwaitEvicted("outage")
			r.awaitMetric(1, "firn_bucket_usable")
			r.roll(ledger)
			r.awaitTidy(ledger)
			r.Verify(ledger)
		})
	}
}

func TestExpiryAndDeleteRecordsFreeTheDiskWhileTheStoreIsDown(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]storeproxy.Fault{"silent": {Hold: true}, "failing": {Refuse: storeproxy.InternalError}} {
		t.Run(name, func(t *testing.T) {
			onEachStore(t, neverStalls(), func(t *testing.T, r *storeRig) { testFreeingDuring(t, r, outage) })
		})
	}
}

func testFreeingDuring(t *testing.T, r *storeRig, outage storeproxy.Fault) {
	// Each topic has three old records in the bucket, then three old and three
	// new ones on the disk alone. All the old ones go.
	const start = 6
	frees := map[string]func(){
		"by-time": func() { r.AlterTopic("by-time", harness.Settings{"retention.ms": anHour}) },
		"by-size": func() { r.AlterTopic("by-size", harness.Settings{"retention.bytes": "3000"}) },
		"by-hand": func() { r.raiseLogStart("by-hand", start) },
	}
	writeOld := func(ledger *harness.Ledger) {
		for range 3 {
			if err := ledger.Send(harness.Context(t), r.producer, ledger.NextAt(0, 1000, time.Now().Add(-2*time.Hour))); err != nil {
				t.Fatal(err)
			}
		}
	}
	var ledgers []*harness.Ledger
	for topic := range frees {
		ledger := r.NewTopic(topic, 1, harness.SegmentPerBatch(), harness.EvictAtOnce())
		writeOld(ledger)
		r.MakeCold(topic)
		ledgers = append(ledgers, ledger)
	}

	down := r.store.Inject(outage)
	for _, ledger := range ledgers {
		writeOld(ledger)
		r.write(ledger, smallSegments(3))
	}
	r.awaitCount("calls to the store", 1, down.Hits)
	for _, ledger := range ledgers {
		frees[ledger.Topic]()
		r.awaitLocalStart(ledger.Topic, start)
		checkLogStart(t, r.Broker, ledger, start)
	}

	down.Lift()
	for _, ledger := range ledgers {
		r.MakeCold(ledger.Topic)
		r.awaitRemoteStart(ledger.Topic, start)
		r.awaitTidy(ledger)
		checkLogStart(t, r.Broker, ledger, start)
	}
}

func TestTheBrokerStopsAndStartsWhileEveryStoreCallHangs(t *testing.T) {
	onEachStore(t, neverStalls(), func(t *testing.T, r *storeRig) {
		ledger := r.coldTopic("silent", 1, smallSegments(3), harness.SegmentPerBatch())
		tiered := ledger.End()
		silence := r.store.Inject(storeproxy.Fault{Hang: true}, keysOf("silent", `.*\.log$`))
		r.write(ledger, smallSegments(3))
		waiting := r.Consumer("silent", ledger.Start(), kgo.FetchMaxWait(time.Hour))
		r.awaitRequests("hung uploads", 1, storePuts, storeproxy.Request.Open)
		r.awaitRequests("hung downloads", 1, storeGets, storeproxy.Request.Open)

		r.Stop()
		waiting.Close()
		silence.Lift()
		silence = r.store.Inject(storeproxy.Fault{Hold: true})
		r.Start()
		r.write(ledger, smallSegments(1))
		r.VerifyFrom(ledger, tiered)

		silence.Lift()
		r.MakeCold("silent")
		r.Verify(ledger)
	})
}
