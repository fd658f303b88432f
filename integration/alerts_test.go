package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// scrapeWithReason waits for a scrape in which a metric is above 0 for a reason.
func scrapeWithReason(t *testing.T, b *harness.Broker, metric, reason string) (scrape harness.Scrape) {
	t.Helper()
	harness.Eventually(t, metric+" shows "+reason, func() error {
		scrape = b.Scrape()
		if above := captures(`(?m)^`+metric+`\{reason="(\w+)"\} (?:[1-9]|0\.)`, scrape.Page); len(above) != 1 || above[0] != reason {
			return fmt.Errorf("it shows %v", above)
		}
		return nil
	})
	return scrape
}

// expectAlertWithReason checks that a scrape fires an alert once, and names the reason.
func expectAlertWithReason(t *testing.T, scrape harness.Scrape, name, reason string) {
	t.Helper()
	firing := harness.FiringAlerts(t, scrape)
	if got := firing[name]; len(got) != 1 || got[0].Labels["reason"] != reason || got[0].Labels["instance"] != scrape.Instance ||
		!strings.HasSuffix(got[0].Annotations["summary"], ": "+reason) {
		t.Errorf("want %s for the reason %s; firing are %v", name, reason, firing)
	}
}

const uploadWaits, storeLatency = "firn_upload_waiting_seconds", "firn_store_request_duration_seconds"

var aFewSegments = harness.Load{Batches: 5, Records: 10, Size: 100}

func TestAFailingStoreFiresAnAlertWithItsReason(t *testing.T) {
	t.Parallel()
	for reason, fault := range map[string]storeproxy.Fault{
		"stalled": {Hang: true}, "denied": {Refuse: storeproxy.AccessDenied},
		"throttled": {Refuse: storeproxy.SlowDown}, "error": {Refuse: storeproxy.InternalError},
	} {
		for _, driver := range harness.Drivers() {
			t.Run(reason+"/"+driver, func(t *testing.T) {
				if reason != "stalled" || driver != "s3" {
					harness.OnlyFull(t)
				}
				t.Parallel()
				r := newStoreRig(t, harness.SharedMinIO(t).NewBucket(t, driver), harness.Settings{"remote.storage.stall.timeout.ms": "300"})
				rule := r.store.Inject(fault, logObjects)
				r.Start()
				r.NewTopic("orders", 1, harness.SegmentPerBatch()).Produce(t, r.producer, aFewSegments)
				failing := scrapeWithReason(t, r.Broker, uploadWaits, reason)
				expectAlertWithReason(t, failing, "FirnUploadStalled", reason)

				rule.Lift()
				r.AwaitUploaded("orders")
				harness.Eventually(t, "the alert is over", func() error {
					if still := harness.FiringAlerts(t, failing, r.Scrape())["FirnUploadStalled"]; still != nil {
						return fmt.Errorf("firing is %v", still)
					}
					return nil
				})
				if puts := r.Metric(storeLatency+"_count", `op="put"`); puts < float64(aFewSegments.Batches) || r.Metric(storeLatency+"_sum", `op="put"`) == 0 {
					t.Errorf("%v puts were timed", puts)
				}
			})
		}
	}
}

func TestAStoreThatIsDownFiresAlerts(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		b := harness.StartBroker(t, bucket.Settings(), harness.Settings{"remote.storage.endpoint": "http://" + harness.FreeAddr(t)})
		b.NewTopic("orders", 1, harness.SegmentPerBatch()).Produce(t, b.Client(), aFewSegments)
		scrape := scrapeWithReason(t, b, uploadWaits, "unreachable")
		expectAlertWithReason(t, scrape, "FirnUploadStalled", "unreachable")
		if firing := harness.FiringAlerts(t, scrape); len(firing["FirnBucketUnusable"]) != 1 {
			t.Errorf("firing are %v", firing)
		}
	})
}

func TestAnUploadThatWaitsWithoutAFaultSaysWhatFor(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	for _, reason := range []string{"backlog", "rate_limit", "open_transaction"} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			r := newStoreRig(t, harness.SharedMinIO(t).NewBucket(t, "s3"), neverStalls(), harness.Settings{"transaction.state.log.num.partitions": "1"})
			producer := r.producer
			switch reason {
			case "backlog":
				r.store.Inject(storeproxy.Fault{Hold: true}, logObjects)
			case "rate_limit":
				r.Settings["remote.log.manager.copy.max.bytes.per.second"] = "1"
			case "open_transaction":
				producer = r.Client(kgo.TransactionalID("open"))
			}
			r.Start()
			ledger := r.NewTopic("orders", 1, harness.SegmentPerBatch())
			if reason == "open_transaction" {
				harness.Check(t, producer.BeginTransaction())
			}
			ledger.Produce(t, producer, aFewSegments)
			if early := harness.FiringAlerts(t, scrapeWithReason(t, r.Broker, uploadWaits, reason))["FirnUploadStalled"]; early != nil {
				t.Errorf("a short wait fires %v", early)
			}
		})
	}
}

func TestAnUnreadableColdObjectFiresAnAlertWithItsReason(t *testing.T) {
	t.Parallel()
	for reason, fault := range map[string]storeproxy.Fault{
		"missing": {Refuse: storeproxy.NoSuchKey}, "damaged": {SpoilBody: true}, "denied": {Refuse: storeproxy.AccessDenied},
	} {
		t.Run(reason, func(t *testing.T) {
			if reason != "missing" {
				harness.OnlyFull(t)
			}
			t.Parallel()
			const unreadable = "firn_cold_objects_unreadable"
			r := newStoreRig(t, harness.SharedMinIO(t).NewBucket(t, "minio"))
			r.Start()
			ledger := r.NewTopic("orders", 1, harness.SegmentPerBatch())
			ledger.Produce(t, r.producer, aFewSegments)
			r.MakeCold("orders")
			rule := r.store.Inject(fault, storeGets, keysOf("orders", `0/0{20}\..*\.log$`))
			r.Consumer("orders", harness.Offsets{0: 0}) // It fetches without being polled.
			expectAlertWithReason(t, scrapeWithReason(t, r.Broker, unreadable, reason), "FirnColdObjectUnreadable", reason)
			if n := r.Metric(unreadable); n != 1 {
				t.Errorf("%v objects are unreadable, want 1", n)
			}

			rule.Lift()
			r.Verify(ledger)
			if n := r.Metric(unreadable); n != 0 {
				t.Errorf("%v objects are unreadable after all were read", n)
			}
			if gets := r.Metric(storeLatency+"_count", `op="get"`); gets < float64(rule.Hits()) {
				t.Errorf("%v gets were timed, and %d failed", gets, rule.Hits())
			}
		})
	}
}
