package integration

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

func TestAStalledStoreShowsWithItsReason(t *testing.T) {
	t.Parallel()
	r := newStoreRig(t, harness.SharedMinIO(t).NewBucket(t, "s3"), harness.Settings{"remote.storage.stall.timeout.ms": "300"})
	r.Start()
	browser := harness.StartBrowser(t)
	ledger := r.NewTopic("orders", 1, harness.SegmentPerBatch())
	r.write(ledger, smallSegments(2))
	r.awaitMetric(1, "firn_uploaded_segments_total")

	const reason = `put s3://\S+\.(log|meta): stalled: no bytes moved for 300ms`
	page := func(path, selector string) func() string {
		return func() string {
			browser.Open(r.Broker, path)
			return browser.Text(selector)
		}
	}
	alerts := func() (summaries string) {
		for _, alert := range harness.FiringAlerts(t, r.Scrape())["FirnUploadStalled"] {
			summaries += "FirnUploadStalled: " + alert.Annotations["summary"]
		}
		return summaries
	}
	// Each place where an operator looks, and what it says during the stall and after.
	places := []struct {
		name           string
		look           func() string
		stalled, after string
	}{
		{"firn tier status", r.tierStatus, `PROBLEM: broker 1's uploads are stalled in 1 partition \(orders-0\).*` + reason, `\ABucket: .*\n\n.*\norders .* none +-\n`},
		{"its JSON", func() string { return r.CLI("", "tier", "status", "--json").Stdout }, `"state": "stalled",(?s:.*)"reason": ".*` + reason, `"state": "done"`},
		{"the cluster's page", page("/", "main .notice"), `^Degraded.* uploads are stalled .*` + reason, `^Healthy`},
		{"the tiering page", page("/tiering", "main .notice, #waiting tbody tr"), `(?m)^orders 0 1 stalled \S+ 3 .*` + reason, `\ANo upload is stalled[^\n]*\z`},
		{"the topic's page", page("/topics/orders", ".partitions tbody"), `stalled 3 segments.*Not uploaded: .*` + reason, ` done$`},
		{"the alerts", alerts, `\AFirnUploadStalled: .*: stalled\z`, `\A\z`},
	}
	await := func(name string, look func() string, pattern string) {
		t.Helper()
		harness.Eventually(t, name+" says "+pattern, func() error {
			if said := look(); !regexp.MustCompile(pattern).MatchString(said) {
				return fmt.Errorf("it says:\n%s", said)
			}
			return nil
		})
	}

	stall := r.store.Inject(storeproxy.Fault{Hang: true}, storePuts, keysOf("orders", ""))
	r.write(ledger, smallSegments(3))
	for _, p := range places {
		await(p.name, p.look, p.stalled)
	}

	stall.Lift()
	for _, p := range places {
		await(p.name, p.look, p.after)
	}
	r.Verify(ledger)
}

func TestAHungStoreShowsBeforeAnUploadHasGivenUp(t *testing.T) {
	harness.OnlyFull(t) // It waits out the default stall timeout.
	t.Parallel()
	r := newStoreRig(t, harness.SharedMinIO(t).NewBucket(t, "s3"))
	r.Start()
	ledger := r.NewTopic("orders", 1, harness.SegmentPerBatch())
	r.write(ledger, smallSegments(2))
	r.awaitMetric(1, "firn_uploaded_segments_total")

	r.store.Inject(storeproxy.Fault{Hang: true})
	r.write(ledger, smallSegments(3))
	r.awaitSaid(r.tierStatus, "PROBLEM: broker 1's uploads are stalled", "no bytes moved for 10s")
	if waited, failed := r.Metric(uploadWaits, `reason="stalled"`), r.Metric("firn_upload_errors_total"); waited == 0 || failed != 0 {
		t.Errorf("the metrics have a stall of %v seconds, after %v failed uploads", waited, failed)
	}
}
