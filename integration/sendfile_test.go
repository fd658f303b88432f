package integration

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

func TestCatchUpReadOfTheHotTierGoesBySendfile(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		b := harness.StartBroker(t, bucket.Settings())
		stored := catchUp(t, b, harness.Size(100, 5000))

		all, bySendfile := b.Metric("firn_fetch_bytes_total"), b.Metric("firn_fetch_bytes_total", `path="sendfile"`)
		t.Logf("sendfile carried %.0f of %.0f bytes", bySendfile, all)
		if all < stored || bySendfile < 0.95*all {
			t.Errorf("sendfile carried %.0f of %.0f bytes, want 95%% of at least %.0f", bySendfile, all, stored)
		}
	})
}

func TestSendfileCounterAgreesWithStrace(t *testing.T) {
	t.Parallel()
	trace := filepath.Join(t.TempDir(), "trace")
	b := harness.NewBroker(t)
	// With -D the broker remains this process's child, and gets its signals.
	b.Wrapper = []string{harness.Tool(t, "strace"), "-D", "-f", "-e", "trace=sendfile", "-e", "signal=none", "-o", trace}
	b.Start()
	stored := catchUp(t, b, harness.Size(30, 1000))

	// A call that another thread interrupts is printed in two parts, and only
	// the second has the result.
	call := regexp.MustCompile(`(?m)sendfile.* = (\d+)$`)
	harness.Eventually(t, "the counter and the trace agree", func() error {
		traced := 0.0
		for _, match := range call.FindAllSubmatch(readFile(t, trace), -1) {
			n, _ := strconv.ParseFloat(string(match[1]), 64) // digits, by the pattern
			traced += n
		}
		counted := b.Metric("firn_fetch_bytes_total", `path="sendfile"`)
		if traced != counted || traced < 0.95*stored {
			return fmt.Errorf("of %.0f bytes in the log, strace saw %.0f and the broker counted %.0f", stored, traced, counted)
		}
		t.Logf("of %.0f bytes in the log, strace saw %.0f go by sendfile", stored, traced)
		return nil
	})
}

// catchUp writes 16 kB batches to a few partitions and reads them from offset 0,
// when the closed segments are in both tiers. It returns the size of the logs.
func catchUp(t *testing.T, b *harness.Broker, batches int) float64 {
	t.Helper()
	ledger := b.NewTopic("hot", 3, harness.Settings{"segment.bytes": "1048576"})
	ledger.Produce(t, b.Client(), harness.Load{Batches: batches, Records: 16, Size: 1000})
	b.AwaitUploaded(ledger.Topic)
	b.Verify(ledger)

	stored := 0
	for partition := range ledger.Start() {
		for _, path := range b.LocalFiles(ledger.Topic, partition, "*.log") {
			stored += len(readFile(t, path))
		}
	}
	return float64(stored)
}
