package integration

import (
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestABrokerTiersToSeaweedFS(t *testing.T) {
	t.Parallel()
	for _, driver := range harness.Drivers() {
		t.Run(driver, func(t *testing.T) {
			bucket := harness.SeaweedFSBucket(t, driver)
			expectPass(t, checkTier(t, bucket.Settings(), nil))
			expectUnused(t, bucket)
			b := harness.NewBroker(t, bucket.Settings(), harness.Settings{"broker.session.timeout.ms": "60000", "remote.storage.stall.timeout.ms": "60000"})
			if liveATopicsLife(t, b, bucket) {
				t.Fatal("the broker was denied something")
			}
			// One segment in parts.
			ledger := b.NewTopic("large", 1)
			ledger.Produce(t, b.Client(), harness.Load{Batches: 40, Records: 50, Size: 10_000})
			b.MakeCold("large")
			b.Restart()
			b.Verify(ledger)
			for i, run := range b.Runs() {
				if log := run.Stderr(); strings.Contains(log, "level=WARN") || strings.Contains(log, "level=ERROR") {
					t.Errorf("start %d complained:\n%s", i+1, log)
				}
			}
		})
	}
}
