package console

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

var screenshots = flag.String("screenshots", "", "write every page, light and dark, to this `folder`")

// TestScreenshots stages a cluster that is well, and then one with a stalled store and
// a broker down.
func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		harness.OnlyFull(t)
		*screenshots = t.TempDir()
	}
	harness.Check(t, os.MkdirAll(*screenshots, 0o755))
	bucket := harness.SharedMinIO(t).NewBucket(t, "s3")
	store, browser := storeproxy.Start(t, bucket.Server.Addr), harness.StartBrowser(t)
	c := harness.NewCluster(t, harness.ClusterSpec{Bucket: bucket, Settings: quickGroups().With(harness.Settings{
		"remote.storage.endpoint": store.URL, "remote.storage.stall.timeout.ms": "2000",
	})})
	for i, b := range c.Brokers {
		b.Settings["broker.rack"] = "zone-" + "abc"[i:i+1]
	}
	c.Start()
	first := c.Broker(1)
	shoot := func(scene string) {
		for name, path := range map[string]string{
			"cluster": "/", "topics": "/topics", "topic": "/topics/orders", "tiering": "/tiering", "groups": "/groups", "group": "/groups/billing",
		} {
			browser.Open(first, path)
			for _, scheme := range []string{"light", "dark"} {
				browser.Prefer(scheme)
				harness.Check(t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%s-%s.png", scene, name, scheme)), browser.Screenshot(), 0o644))
			}
		}
	}

	orders := c.NewTopic("orders", 6, harness.Settings{"segment.bytes": "1048576", "local.retention.bytes": "2097152", "retention.ms": "2592000000"})
	c.NewTopic("clicks", 12, harness.Settings{"local.retention.ms": "3600000"})
	c.NewTopic("customers", 3, harness.Settings{"cleanup.policy": "compact"})
	producer := c.Client()
	write := func(hundreds ...int) {
		for partition, n := range hundreds {
			for range n {
				records := make([]*kgo.Record, 100)
				for i := range records {
					records[i] = orders.Next(int32(partition), 500)
				}
				harness.Check(t, orders.Send(harness.Context(t), producer, records...))
			}
		}
	}
	write(155, 130, 175, 112, 145, 168)
	commit(t, c.Admin(), "audit", "orders", 2100, 3900, 1200, 2950, 5200, 3300)
	commit(t, c.Admin(), "billing", "orders", 15_488, 12_931, 17_500, 11_164, 14_500, 16_707)
	commit(t, c.Admin(), "search-index", "orders", 12_400, 9800, 9100, 8300, 12_050, 13_900)
	join(&c.Endpoint, "billing", "orders", kgo.ClientID("billing-1"))
	awaitPage(t, browser, first, "/topics/orders", ".bar title", `^(Bucket only.* Both.* Local only.* Group C .*\n?){6}$`)
	awaitPage(t, browser, first, "/groups", "tbody tr", "billing Stable")
	c.Verify(orders)
	awaitPage(t, browser, first, "/tiering", ".tiles", `Cache hit rate \d+%`)
	shoot("well")

	store.Inject(storeproxy.Fault{Hang: true}, storeproxy.Ops(storeproxy.Put), storeproxy.Key(`/topics/orders-[^/]*/[14]/`))
	write(30, 45, 30, 30, 45, 30)
	c.Broker(3).Stop()
	awaitPage(t, browser, first, "/tiering", ".notice, figcaption", `(?s)Uploads are stalled in 2 partitions.*Upload lag [1-9]`)
	shoot("troubled")
}
