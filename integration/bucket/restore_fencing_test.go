package bucket

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

func TestAnOldClusterLeftRunningDeletesNothingOfTheNewOne(t *testing.T) {
	t.Parallel()
	bucket := harness.SharedMinIO(t).NewBucket(t, "s3")
	proxy := storeproxy.Start(t, bucket.Server.Addr)
	old := harness.StartBroker(t, bucket.Settings(), restoreSettings(), harness.Settings{"remote.storage.endpoint": proxy.URL})
	hasty, load := harness.EvictAtOnce().With(harness.Settings{"segment.ms": "1"}), harness.Load{Batches: 3, Records: 4, Size: 100}
	var ledgers []*harness.Ledger
	for _, topic := range []string{"trimmed", "dropped", "late", "gone"} {
		ledgers = append(ledgers, old.NewTopic(topic, 1, hasty))
		ledgers[len(ledgers)-1].Produce(t, old.Client(), load)
		old.AwaitCold(topic)
	}
	late, ledgers := ledgers[2], ledgers[:3]

	// The restore finds a deleted topic that is not yet emptied, and a manifest on its way.
	refused := proxy.Inject(storeproxy.Fault{Refuse: storeproxy.AccessDenied}, storeproxy.Ops(storeproxy.Delete), storeproxy.Key("/gone-"))
	old.DeleteTopic("gone")
	held := proxy.Inject(storeproxy.Fault{Hold: true}, storeproxy.Ops(storeproxy.Put), storeproxy.Key(`/late-.*/manifest\.`))
	ends := late.End()
	late.Produce(t, old.Client(), harness.Load{Batches: 1, Records: 4, Size: 100})
	harness.Eventually(t, "both are under way", func() error {
		if held.Hits() == 0 || refused.Hits() == 0 {
			return fmt.Errorf("%d manifests are held, and %d deletions refused", held.Hits(), refused.Hits())
		}
		return nil
	})
	c := harness.NewCluster(t, harness.ClusterSpec{Brokers: 1, Bucket: bucket, Settings: restoreSettings()})
	if got := c.Brokers[0].Restore().Ends("late"); !maps.Equal(got, ends) {
		t.Fatalf("late is restored to %v, want %v", got, ends)
	}
	held.Lift()
	awaitTieredEnd(t, &old.Endpoint, "late", late.End()[0])
	if got := harness.NewBroker(t, bucket.Settings()).Restore("--dry-run").Ends("late"); !maps.Equal(got, ends) {
		t.Errorf("another restore would take late to %v, which the restored cluster does not have", got)
	}

	// As far as the old cluster knows, nothing needs these topics' objects any more.
	proxy.Forget()
	everything := kadm.Offsets{}
	everything.AddOffset("trimmed", 0, ledgers[0].End()[0], -1)
	deleted, err := old.Admin().DeleteRecords(harness.Context(t), everything)
	harness.Check(t, errors.Join(err, deleted.Error()))
	old.DeleteTopic("dropped")
	harness.Eventually(t, "the old cluster has tried, and knows why it cannot", func() error {
		status := old.CLI("", "tier", "status", "trimmed").Stdout
		if !strings.Contains(status, "superseded") || !regexp.MustCompile(`description.*superseded`).MatchString(old.Log()) {
			return errors.New(status)
		}
		return nil
	})

	c.Start()
	ledgers[2] = late.CutAt(ends)
	for _, ledger := range ledgers {
		ledger.Produce(t, c.Client(), load)
		c.AwaitCold(ledger.Topic)
	}
	harness.Eventually(t, "the restored cluster has cleared away what the old one left", func() error {
		faults := []error{}
		for _, ledger := range ledgers {
			shelves, err := c.Shelves(ledger.Topic)
			if err != nil {
				return err
			}
			faults = append(faults, shelves[0].Tidy())
		}
		leftover := regexp.MustCompile(`/cluster/0\.|/topics/gone-`)
		if left := slices.DeleteFunc(bucket.Keys(), func(key string) bool { return !leftover.MatchString(key) }); len(left) > 0 {
			faults = append(faults, fmt.Errorf("there is still %q", left))
		}
		return errors.Join(faults...)
	})
	for _, ledger := range ledgers {
		c.Verify(ledger)
	}
	if deletions := proxy.Requests(storeproxy.Ops(storeproxy.Delete), storeproxy.Key(`/(trimmed|dropped|late)-`)); len(deletions) > 0 {
		t.Errorf("the old cluster has sent %v", deletions)
	}
}
