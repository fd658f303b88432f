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
			// For 15 seconds after its start, SeaweedFS holds a write that needs a new volume.
			settings := bucket.Settings().With(harness.Settings{"remote.storage.stall.timeout.ms": "60000", "broker.session.timeout.ms": "60000"})
			expectPass(t, checkTier(t, settings, nil))
			expectUnused(t, bucket)
			b := harness.NewBroker(t, settings)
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
