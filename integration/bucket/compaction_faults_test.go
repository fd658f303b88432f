package bucket

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// AutoMQ 400.
func TestAFailedGetDuringACompactionLosesNothing(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		store := storeproxy.Start(t, bucket.Server.Addr)
		b := harness.StartBroker(t, cleanerOff(), bucket.Settings(), harness.Settings{"remote.storage.endpoint": store.URL})
		var topics []*harness.Keyed
		var rules []*storeproxy.Rule
		for name, fault := range map[string]storeproxy.Fault{
			"denied": {Refuse: storeproxy.AccessDenied},
			"broken": {Refuse: storeproxy.InternalError},
			"short":  {ShortBody: true},
		} {
			k := &harness.Keyed{Topic: name}
			b.CreateTopic(name, 1, compactedInTheBucket(), harness.SegmentPerBatch(), harness.EvictAtOnce())
			churnKeys(t, k, b.Client(), 30, harness.Size(4, 40), 10)
			// The first segment can be read, so that a compaction is under way when it meets the fault.
			later := storeproxy.Key(`/topics/` + name + `-.*/0*[1-9]\d*\.\d+-\w+\.log$`)
			topics, rules = append(topics, k), append(rules, store.Inject(fault, storeproxy.Ops(storeproxy.Get), later))
		}
		for _, k := range topics {
			b.AwaitCold(k.Topic)
		}
		turnCleanerOn(t, &b.Endpoint)
		for _, k := range topics {
			awaitOutput(t, &b.Endpoint, `download \S+\.log from position`, "tier", "status", k.Topic)
		}
		if freed := b.Metric("firn_compaction_freed_bytes_total"); freed > 0 {
			t.Errorf("%v bytes were dropped on the strength of what could not be read", freed)
		}
		for _, rule := range rules {
			rule.Lift()
		}
		for _, k := range topics {
			awaitSurvivors(t, &b.Endpoint, k)
		}
	})
}

// A body of over 1 MiB would not otherwise carry a checksum to this store.
func TestARewriteThatIsSpoiledOnItsWayReplacesNothing(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		store := storeproxy.Start(t, bucket.Server.Addr)
		b := harness.StartBroker(t, cleanerOff(), bucket.Settings(), harness.Settings{"remote.storage.endpoint": store.URL})
		k := &harness.Keyed{Topic: "prices"}
		b.CreateTopic(k.Topic, 1, harness.Settings{"cleanup.policy": "compact", "remote.storage.enable": "true"})
		churnKeys(t, k, b.Client(kgo.ProducerBatchCompression(kgo.NoCompression())), 5000, 5, 1000)
		b.MakeCold(k.Topic)
		b.AlterTopic(k.Topic, compactedInTheBucket())

		store.Forget()
		segments := []storeproxy.Match{storeproxy.Ops(storeproxy.Put), storeproxy.Key(`\.log$`)}
		rule := store.Inject(storeproxy.Fault{SpoilSent: true}, segments...)
		turnCleanerOn(t, &b.Endpoint)
		harness.Eventually(t, "a new segment is sent", func() error {
			if len(store.Requests(segments...)) == 0 {
				return errors.New("none is")
			}
			return nil
		})
		rule.Lift()
		awaitSurvivors(t, &b.Endpoint, k)
	})
}

// nextRecord fetches one batch at a time from offset, and returns the offset of the first record.
func nextRecord(t *testing.T, client *kgo.Client, topicID [16]byte, topic string, offset int64) int64 {
	t.Helper()
	for {
		part := kmsg.NewFetchRequestTopicPartition()
		part.FetchOffset, part.PartitionMaxBytes = offset, 1
		req := kmsg.NewPtrFetchRequest()
		req.MinBytes, req.MaxWaitMillis = 1, 500
		req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: topicID, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
		resp, err := req.RequestWith(harness.Context(t), client.SeedBrokers()[0])
		harness.Check(t, err)
		answer := &resp.Topics[0].Partitions[0]
		harness.Check(t, kerr.ErrorForCode(answer.ErrorCode))
		got, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset}, answer, kgo.DefaultDecompressor(), nil)
		if harness.Check(t, got.Err); len(got.Records) > 0 {
			return got.Records[0].Offset
		}
		if len(answer.RecordBatches) > 0 {
			t.Fatalf("a fetch at offset %d gets batches, and no record", offset)
		}
	}
}

// KAFKA-15388.
func TestAFetchAtEachOffsetThatTheBucketHasDroppedGetsTheNextSurvivor(t *testing.T) {
	t.Parallel()
	b, k := harness.StartBroker(t, harness.EagerCleaner()), &harness.Keyed{Topic: "prices"}
	b.CreateTopic(k.Topic, 1, compactedInTheBucket(), harness.SegmentPerBatch())
	client := b.Client()
	churnKeys(t, k, client, 40, harness.Size(15, 200), 10)
	awaitSurvivors(t, &b.Endpoint, k)
	b.AwaitCold(k.Topic)
	details, err := b.Admin().ListTopics(harness.Context(t), k.Topic)
	harness.Check(t, err)
	for offset, left := int64(0), k.Latest(); offset < k.End(); offset++ {
		if left[0].Offset < offset {
			left = left[1:]
		}
		if got := nextRecord(t, client, details[k.Topic].ID, k.Topic, offset); got != left[0].Offset {
			t.Fatalf("a fetch at offset %d gets offset %d, want %d", offset, got, left[0].Offset)
		}
	}
}

// Redpanda 15422.
func TestAConsumerGoesOnInASegmentThatCompactionHasReplaced(t *testing.T) {
	t.Parallel()
	bucket := harness.SharedMinIO(t).NewBucket(t, "s3")
	b := harness.StartBroker(t, cleanerOff(), bucket.Settings(), harness.Settings{"remote.storage.delete.delay.ms": "100"})
	k := &harness.Keyed{Topic: "prices"}
	b.CreateTopic(k.Topic, 1, harness.Settings{"cleanup.policy": "compact", "remote.storage.enable": "true"})
	batches := harness.Size(30, 300)
	churnKeys(t, k, b.Client(kgo.ProducerBatchCompression(kgo.NoCompression())), 50*batches, batches, 100)
	b.MakeCold(k.Topic)
	replaced := slices.DeleteFunc(bucket.Keys(), func(key string) bool { return !strings.HasSuffix(key, ".log") })

	var got []int64
	note := func(r *kgo.Record) { got = append(got, r.Offset) }
	consumer := b.Consumer(k.Topic, harness.Offsets{0: 0}, kgo.FetchMaxPartitionBytes(1))
	harness.Check(t, harness.Drain(t.Context(), consumer, harness.Offsets{0: 0}, harness.Offsets{0: k.End() / 3}, note))
	paused := int64(len(got))

	b.AlterTopic(k.Topic, compactedInTheBucket())
	turnCleanerOn(t, &b.Endpoint)
	awaitSurvivors(t, &b.Endpoint, k)
	harness.Eventually(t, "the replaced objects are deleted", func() error {
		if slices.ContainsFunc(bucket.Keys(), func(key string) bool { return slices.Contains(replaced, key) }) {
			return errors.New("they are still there")
		}
		return nil
	})

	harness.Check(t, harness.Drain(t.Context(), consumer, harness.Offsets{0: paused}, harness.Offsets{0: k.End()}, note))
	if !slices.IsSorted(got) || len(slices.Compact(slices.Clone(got))) < len(got) || int64(len(got)) == k.End() {
		t.Fatalf("the consumer got records twice, out of order, or none from the new segment: %v", got[paused:])
	}
	for _, r := range k.Latest() {
		if _, found := slices.BinarySearch(got, r.Offset); !found {
			t.Fatalf("the consumer paused at offset %d, and missed offset %d", paused, r.Offset)
		}
	}
}
