package bucket

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// compactedInTheBucket is the topic settings with which every record is soon due there.
func compactedInTheBucket() harness.Settings {
	return harness.CompactAtOnce().With(harness.Settings{"remote.storage.enable": "true"})
}

func cleanerOff() harness.Settings {
	return harness.EagerCleaner().With(harness.Settings{"log.cleaner.threads": "0"})
}

func turnCleanerOn(t *testing.T, e *harness.Endpoint) {
	t.Helper()
	_, err := e.Admin().AlterBrokerConfigs(harness.Context(t), []kadm.AlterConfig{{Name: "log.cleaner.threads", Value: new("4")}})
	harness.Check(t, err)
}

// churnKeys writes batches that set some of a number of keys, and delete a few. Each ends with a value.
func churnKeys(t *testing.T, k *harness.Keyed, client *kgo.Client, keys, batches, records int) {
	t.Helper()
	random := rand.New(rand.NewPCG(uint64(k.End()), 1))
	for range batches {
		var pairs []string
		for i := range records {
			value := string(harness.Text(random, 500))
			if i < records-1 && random.IntN(10) == 0 {
				value = ""
			}
			pairs = append(pairs, fmt.Sprint("key-", random.IntN(keys)), value)
		}
		k.Put(t, client, pairs...)
	}
}

// awaitSurvivors waits until a topic has only the latest value of each key, and checks those.
func awaitSurvivors(t *testing.T, e *harness.Endpoint, k *harness.Keyed) {
	t.Helper()
	harness.Eventually(t, k.Topic+" is compacted", func() error {
		if read, keys := len(e.ReadAll(k.Topic)), len(k.Latest()); read > keys {
			return fmt.Errorf("it has %d records for %d keys", read, keys)
		}
		return nil
	})
	e.VerifyKeys(k)
}

// awaitOutput waits until a command prints something, on either stream.
func awaitOutput(t *testing.T, e *harness.Endpoint, pattern string, args ...string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("firn %v prints %s", args, pattern), func() error {
		if r := e.CLI("", args...); !regexp.MustCompile(pattern).MatchString(r.Stdout + r.Stderr) {
			return fmt.Errorf("it prints:\n%s%s", r.Stdout, r.Stderr)
		}
		return nil
	})
}

func TestATopicIsCompactedInTheBucketWhicheverWayItGotThere(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t, harness.EagerCleaner())
	producer := b.Client()
	local, tiered := &harness.Keyed{Topic: "local"}, &harness.Keyed{Topic: "tiered"}
	b.CreateTopic(local.Topic, 1, harness.CompactAtOnce(), harness.Settings{"delete.retention.ms": "3600000"})
	b.CreateTopic(tiered.Topic, 1, harness.SegmentPerBatch())
	churnKeys(t, local, producer, 20, 5, 10)
	churnKeys(t, tiered, producer, 20, 5, 10)
	b.AwaitCompacted(local, false)
	b.MakeCold(tiered.Topic)

	awaitOutput(t, &b.Endpoint, "set remote.storage.enable=true with it", "topic", "alter", tiered.Topic, "--cleanup", "compact")
	awaitOutput(t, &b.Endpoint, `(?m)^0 +1 +compact +0-49 .* now`, "retention", "explain", tiered.Topic, "--cleanup", "compact", "--tiering", "on")
	for _, k := range []*harness.Keyed{local, tiered} {
		b.AlterTopic(k.Topic, compactedInTheBucket())
		churnKeys(t, k, producer, 20, 5, 10)
	}
	for _, k := range []*harness.Keyed{local, tiered} {
		awaitSurvivors(t, &b.Endpoint, k)
		b.AwaitCold(k.Topic)
		awaitOutput(t, &b.Endpoint, `(?m)^\w+ +0 +0-99 +- +in the bucket$`, "tier", "status", k.Topic)
	}
	for _, name := range []string{"firn_compaction_remote_read_bytes_total", "firn_compaction_remote_written_bytes_total"} {
		if b.Metric(name) == 0 {
			t.Errorf("%s is 0", name)
		}
	}

	awaitOutput(t, &b.Endpoint, "its tiering stays on", "topic", "alter", local.Topic, "--yes",
		"--config", "remote.storage.enable=false", "--config", "remote.log.delete.on.disable=true")
	b.AlterTopic(local.Topic, harness.Settings{"cleanup.policy": "delete"})
	churnKeys(t, local, producer, 20, 1, 10)
	b.Kill()
	b.Start()
	b.VerifyKeys(local)
	b.VerifyKeys(tiered)
}

func TestAKeyThatIsDeletedInTheBucketStaysSoUnderEveryLeader(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{Settings: harness.EagerCleaner().With(harness.Settings{"broker.session.timeout.ms": "20000"})})
	k, producer := &harness.Keyed{Topic: "prices"}, c.Client()
	c.NewTopicOn(k.Topic, [][]int32{{1, 2, 3}}, compactedInTheBucket(), harness.Settings{"max.compaction.lag.ms": "3600000"})
	k.Put(t, producer, "a", "1", "b", "1", "c", "1")
	c.Broker(3).Stop()
	k.Put(t, producer, "a", "", "c", "2")
	c.AlterTopic(k.Topic, compactedInTheBucket())
	// Each compaction after the first would drop the tombstone, under either leader.
	for i := range 4 {
		if i == 2 {
			c.MoveLeader(k.Topic, 0, c.Broker(2))
		}
		k.Put(t, producer, "c", fmt.Sprint(i))
		awaitOutput(t, &c.Endpoint, fmt.Sprintf(`0-%d +- +in the bucket; tombstones stay until every replica has evicted them`, k.End()-1), "tier", "status")
	}
	if read := c.VerifyKeys(k); read != 3 {
		t.Fatalf("%d records are left, and should be two values and the tombstone", read)
	}

	c.Broker(3).Start()
	c.AwaitInSync(k.Topic)
	for _, id := range []int32{3, 1, 2} {
		c.MoveLeader(k.Topic, 0, c.Broker(id))
		awaitSurvivors(t, &c.Endpoint, k)
	}
}

func TestATombstoneLeavesTheBucketWhileMoreKeepComing(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, harness.ClusterSpec{Settings: harness.EagerCleaner().With(harness.Settings{"remote.upload.interval.ms": "1000"})})
	k, producer := &harness.Keyed{Topic: "prices"}, c.Client()
	c.NewTopicOn(k.Topic, [][]int32{{1, 2, 3}}, compactedInTheBucket(), harness.Settings{"max.compaction.lag.ms": "500", "delete.retention.ms": "500"})
	k.Put(t, producer, "gone", "1", "gone", "")

	ctx, stop := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	defer writing.Wait()
	defer stop()
	writing.Go(func() {
		for tick := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-tick {
			key := []byte("busy")
			batch := []*kgo.Record{{Topic: k.Topic, Key: key}, {Topic: k.Topic, Key: key, Value: key}}
			if err := producer.ProduceSync(ctx, batch...).FirstErr(); err != nil && ctx.Err() == nil {
				t.Error(err)
			}
		}
	})
	harness.Eventually(t, "the first tombstone is gone", func() error {
		if first := c.ReadAll(k.Topic)[0]; string(first.Key) == "gone" {
			return fmt.Errorf("offset %d is left", first.Offset)
		}
		return nil
	})
}
