package bucket

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

const intervalKey = "remote.upload.interval.ms"

func setInterval(t *testing.T, e *harness.Endpoint, millis string) {
	t.Helper()
	altered, err := e.Admin().AlterBrokerConfigs(harness.Context(t), []kadm.AlterConfig{{Name: intervalKey, Value: &millis}})
	harness.Check(t, err)
	harness.Check(t, altered[0].Err)
}

func awaitTierStatus(t *testing.T, e *harness.Endpoint, pattern string) {
	t.Helper()
	harness.Eventually(t, "firn tier status says "+pattern, func() error {
		if said := e.CLI("", "tier", "status").Stdout; !regexp.MustCompile(`(?m)` + pattern).MatchString(said) {
			return fmt.Errorf("it says:\n%s", said)
		}
		return nil
	})
}

func TestTheExposureShowsUntilTheIntervalOrAStopHasUploadedIt(t *testing.T) {
	t.Parallel()
	bucket := harness.SharedMinIO(t).NewBucket(t, "s3")
	store := storeproxy.Start(t, bucket.Server.Addr)
	b := harness.StartBroker(t, bucket.Settings(), harness.Settings{"remote.storage.endpoint": store.URL})
	ledger, producer, load := b.NewTopic("orders", 1), b.Client(), harness.Load{Batches: 2, Records: 5, Size: 100}

	ledger.Produce(t, producer, load)
	awaitTierStatus(t, &b.Endpoint, `^orders +0 +0-9 .* - +- +[\d.]+ KiB, \d+s +none +-$`)
	if exposed, local := b.Metric("firn_upload_exposure_bytes"), b.Metric("firn_local_bytes"); exposed != local || b.Metric("firn_upload_exposure_seconds") <= 0 {
		t.Errorf("%v bytes are exposed, of the %v that only the disk has", exposed, local)
	}

	setInterval(t, &b.Endpoint, "1000")
	awaitTierStatus(t, &b.Endpoint, `^orders +0 +0-9 .* in 1 segment +0-9 .* none +none +-$`)

	refusal := store.Inject(storeproxy.Fault{Refuse: storeproxy.AccessDenied}, storeproxy.Ops(storeproxy.Put), storeproxy.Key("/topics/"))
	ledger.Produce(t, producer, load)
	awaitTierStatus(t, &b.Endpoint, `^PROBLEM: broker 1's uploads are stalled in 1 partition(?s:.*)^orders .* 0-9 .*s, overdue +none `)
	if firing := harness.FiringAlerts(t, b.Scrape()); len(firing["FirnUploadOverdue"]) != 1 {
		t.Errorf("these fire: %v", firing)
	}
	refusal.Lift()
	awaitTierStatus(t, &b.Endpoint, `^orders +0 +0-19 .* 0-19 .* none +none +-$`)

	setInterval(t, &b.Endpoint, "315360000000") // ten years
	ledger.Produce(t, producer, load)
	step, _ := b.Explain("orders").Find(func(s harness.Step) bool { return s.Action == "upload" })
	if step.Cause != intervalKey || step.Start != 20 || float64(step.Bytes) != b.Metric("firn_upload_exposure_bytes") {
		t.Errorf("the next upload is said to be %+v", step)
	}
	b.Stop()
	if uploaded := bucket.Segments("orders", 0); harness.BaseOffset(uploaded[len(uploaded)-1]) != 20 {
		t.Errorf("after a clean stop the bucket has %v", uploaded)
	}
}

func TestWithAnIntervalRestartsKeepTheirLogsAndTheLossOfEveryDiskKeepsTheRecords(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{
		Brokers: 3, Bucket: harness.SharedMinIO(t).NewBucket(t, "minio"), Settings: harness.Settings{intervalKey: "1000"},
	})
	ledger, producer := c.NewTopic("orders", harness.Size(3, 100)), c.Client()
	upload := func() {
		ledger.Produce(t, producer, harness.Load{Batches: 3, Records: 5, Size: 100})
		harness.Eventually(t, "nothing is exposed", func() error {
			if exposed := c.Metric("firn_upload_exposure_bytes"); exposed > 0 {
				return fmt.Errorf("%v bytes are", exposed)
			}
			return nil
		})
	}
	upload()
	for _, b := range c.Brokers[:harness.Size(1, 3)] {
		b.Stop()
		upload()
		c.Start(b)
		c.AwaitInSync(ledger.Topic)
		if restarts, held := b.Metric("firn_log_restarts_total"), b.LocalSegments(ledger.Topic, 0); restarts > 0 || len(held) != 1 || held[0] != 0 {
			t.Fatalf("broker %d has dropped %v logs, and has segments at %v", b.ID, restarts, held)
		}
	}

	c.Kill()
	for _, b := range c.Brokers {
		b.WipeDisk()
	}
	c.Start(c.Brokers...)
	c.AwaitInSync(ledger.Topic)
	upload() // with the sequences that the producer had
	c.Verify(ledger)
}
