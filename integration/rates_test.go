package integration

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	uploadLimit   = "remote.log.manager.copy.max.bytes.per.second"
	coldReadLimit = "remote.log.manager.fetch.max.bytes.per.second"
)

// setLive changes a setting for some brokers, or else for all, and waits until b describes it so.
func setLive(t *testing.T, b *harness.Broker, key, value string, brokers ...int32) {
	t.Helper()
	altered, err := b.Admin().AlterBrokerConfigs(harness.Context(t), []kadm.AlterConfig{{Name: key, Value: &value}}, brokers...)
	if err != nil || altered[0].Err != nil {
		t.Fatalf("set %s: %+v, %v", key, altered, err)
	}
	source := kmsg.ConfigSourceDynamicDefaultBrokerConfig
	if len(brokers) > 0 {
		source = kmsg.ConfigSourceDynamicBrokerConfig
	}
	harness.Eventually(t, key+" is described", func() error {
		described, err := b.Admin().DescribeBrokerConfigs(harness.Context(t), 1)
		if err != nil {
			return err
		}
		for _, c := range described[0].Configs {
			if c.Key == key && c.MaybeValue() == value && c.Source == source {
				return nil
			}
		}
		return errors.New("not with that value and source")
	})
}

func TestRateLimitsHoldBackOnlyTheBucketUntilTheyAreLifted(t *testing.T) {
	const unlimited, segments = "9223372036854775807", 6
	bucket := harness.SharedMinIO(t).NewBucket(t, "s3")
	b := harness.StartBroker(t, bucket.Settings(), harness.Settings{uploadLimit: "1"})
	cold, hot, client := b.NewTopic("cold", 1, harness.SegmentPerBatch()), b.NewTopic("hot", 1), b.Client()
	load := harness.Load{Batches: 2 * segments, Records: 10, Size: 100}
	// heldBack waits until a limit bites, and shows that hot traffic goes on.
	heldBack := func(metric string) {
		t.Helper()
		harness.Eventually(t, metric+" rises", func() error {
			if b.Metric(metric) == 0 {
				return errors.New("it is 0")
			}
			return nil
		})
		hot.Produce(t, client, load)
		b.Verify(hot)
	}

	// The first round is lent its bytes, and no other can begin.
	cold.Produce(t, client, harness.Load{Batches: 3, Records: 10, Size: 100})
	harness.Eventually(t, "the first round is committed", func() error {
		if b.Offsets("cold", harness.LatestTiered)[0] < 0 {
			return errors.New("nothing is tiered")
		}
		return nil
	})
	lent := len(bucket.Segments("cold", 0))
	cold.Produce(t, client, load)
	heldBack("firn_upload_throttled_seconds_total")
	if now := len(bucket.Segments("cold", 0)); now != lent {
		t.Fatalf("the bucket went from %d segments to %d", lent, now)
	}
	setLive(t, b, uploadLimit, unlimited)
	b.MakeCold("cold")

	setLive(t, b, coldReadLimit, "1")
	consumer, read := b.Consumer("cold", cold.Start()), make(chan error, 1)
	go func() {
		read <- harness.Drain(harness.Context(t), consumer, cold.Start(), cold.End(), func(*kgo.Record) {})
	}()
	heldBack("firn_cold_read_throttled_seconds_total")
	if len(read) > 0 {
		t.Fatalf("the cold read has ended: %v", <-read)
	}
	setLive(t, b, coldReadLimit, unlimited, 1)
	if err := <-read; err != nil {
		t.Fatal(err)
	}
	b.Verify(cold)
	if n := b.Metric("firn_upload_errors_total") + b.Metric("firn_request_errors_total", `request="Fetch"`); n > 0 {
		t.Errorf("%v uploads and fetches failed", n)
	}
}
