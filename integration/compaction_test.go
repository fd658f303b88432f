package integration

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// churn sets some of a number of keys, and deletes a few. Its last record has a value.
func churn(t *testing.T, k *harness.Keyed, client *kgo.Client, random *rand.Rand, keys, records int) {
	t.Helper()
	var pairs []string
	for i := range records {
		value := string(harness.Text(random, 200+random.IntN(200)))
		if i < records-1 && random.IntN(10) == 0 {
			value = ""
		}
		pairs = append(pairs, fmt.Sprint("key-", random.IntN(keys)), value)
	}
	k.Put(t, client, pairs...)
}

// compactEveryCodec leaves a topic for each codec with just the latest of each key.
func compactEveryCodec(t *testing.T) (*harness.Broker, []*harness.Keyed) {
	b, random := harness.StartBroker(t, harness.EagerCleaner()), rand.New(rand.NewPCG(1, 1))
	var topics []*harness.Keyed
	for codec, topic := range codecs {
		b.CreateTopic(topic, 1, harness.CompactAtOnce())
		k, producer := &harness.Keyed{Topic: topic}, b.Client(kgo.ProducerBatchCompression(franzCodecs[codec]))
		for range 20 {
			churn(t, k, producer, random, 200, 30)
		}
		topics = append(topics, k)
	}
	for _, k := range topics {
		b.AwaitCompacted(k, true)
	}
	return b, topics
}

func TestClientsReadACompactedTopicInEveryCodec(t *testing.T) {
	t.Parallel()
	harness.Tool(t, "kcat")
	harness.Java(t)
	b, topics := compactEveryCodec(t)
	var want []string
	for _, k := range topics {
		if read := b.VerifyKeys(k); read != len(k.Latest()) {
			t.Errorf("%s has %d records for %d keys", k.Topic, read, len(k.Latest()))
		}
		for _, r := range k.Latest() {
			want = append(want, fmt.Sprintf("%s\t%d\t%s\t%s\n", r.Topic, r.Offset, r.Key, r.Value))
		}
	}
	for _, c := range []client{kcat{}, java{}} {
		byTopic := map[string]string{}
		for line := range strings.Lines(c.consume(t, &b.Endpoint)) {
			topic, _, _ := strings.Cut(line, "\t")
			byTopic[topic] += line
		}
		var got string
		for _, topic := range codecs {
			got += byTopic[topic]
		}
		if got != strings.Join(want, "") {
			t.Errorf("%T reads %d records, which are not the %d latest", c, strings.Count(got, "\n"), len(want))
		}
	}
}

// gapNotice is how DumpLogSegments lists the gaps of any compacted log.
var gapNotice = regexp.MustCompile(`(?m)^(Non-consecutive offsets in .*|  -?\d+ is followed by \d+)\n`)

func TestKafkaToolDumpLogSegmentsFindsACompactedLogValid(t *testing.T) {
	t.Parallel()
	harness.Java(t)
	b, topics := compactEveryCodec(t)
	b.Stop()
	var files []string
	var records int64
	for _, k := range topics {
		active := fmt.Sprintf("%020d.", k.End()) // It is empty.
		for _, file := range append(b.LocalFiles(k.Topic, 0, "*.log"), b.LocalFiles(k.Topic, 0, "*index")...) {
			if !strings.Contains(file, active) {
				files = append(files, file)
			}
		}
		records += int64(len(k.Latest()))
	}
	text := gapNotice.ReplaceAllString(dump(t, files, "--deep-iteration"), "")
	expectValid(t, text, records)
	expectMatches(t, text, `deleteHorizonMs: OptionalLong\[\d{13}\]`, len(codecs))
	expectMatches(t, text, `(?m)^offset: \d+ position: [1-9]`, len(codecs))
}

func TestKillDuringCompactionLosesNoKey(t *testing.T) {
	t.Parallel()
	// Few keys at a time and a slow disk keep it compacting all the while.
	b := harness.StartBroker(t, harness.EagerCleaner(), harness.Settings{
		"log.cleaner.dedupe.buffer.size": "30000", "log.cleaner.io.max.bytes.per.second": "30000000",
	})
	b.CreateTopic("prices", 1, harness.CompactAtOnce(), harness.Settings{"segment.bytes": "1048576"})
	k, random := &harness.Keyed{Topic: "prices"}, rand.New(rand.NewPCG(2, 2))
	for range harness.Size(3, 25) {
		producer := b.Client(kgo.ProducerBatchMaxBytes(20 << 10))
		harness.Eventually(t, "a segment is being rewritten", func() error {
			churn(t, k, producer, random, 5000, 2000)
			for range 200 {
				if len(b.LocalFiles(k.Topic, 0, "*.log.tmp")) > 0 {
					return nil
				}
			}
			return fmt.Errorf("it has %+v", b.Compaction(k.Topic))
		})
		b.Kill()
		producer.Close()
		// With the cleaner on, a tombstone could go after the value that it deletes was read.
		b.Settings["log.cleaner.threads"] = "0"
		b.Start()
		b.VerifyKeys(k)
		b.Kill()
		delete(b.Settings, "log.cleaner.threads")
		b.Start()
	}
	b.AwaitCompacted(k, true)
	if read := b.VerifyKeys(k); read != len(k.Latest()) || b.Metric("firn_compaction_errors_total") > 0 {
		t.Errorf("%d records are left for %d keys, after %v errors", read, len(k.Latest()), b.Metric("firn_compaction_errors_total"))
	}
}

func TestATopicGoesFromTieredToCompactedAndBack(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t, harness.EagerCleaner(), harness.Settings{"log.cleaner.threads": "0"})
	b.CreateTopic("prices", 1, harness.SegmentPerBatch())
	k, producer, random := &harness.Keyed{Topic: "prices"}, b.Client(), rand.New(rand.NewPCG(3, 3))
	for range 5 {
		churn(t, k, producer, random, 20, 10)
	}
	b.AwaitUploaded(k.Topic)
	compact := func() harness.Result { return b.CLI("", "topic", "alter", k.Topic, "--cleanup", "compact") }
	expectMatches(t, compact().Stderr, "a topic with records in the bucket cannot be compacted", 1)

	b.AlterTopic(k.Topic, harness.Settings{"remote.storage.enable": "false", "remote.log.delete.on.disable": "true"})
	harness.Eventually(t, "the topic may be compacted", func() error {
		result := compact()
		if result.Code != 0 {
			return fmt.Errorf("firn topic alter says %s", result.Stderr)
		}
		expectMatches(t, result.Stdout, `(?m)^Compaction: +Closed segments keep the latest record of each key, once more than 50% of them is new\.$`, 1)
		return nil
	})
	b.AlterTopic(k.Topic, harness.CompactAtOnce())
	_, err := b.Admin().AlterBrokerConfigs(harness.Context(t), []kadm.AlterConfig{{Name: "log.cleaner.threads", Value: new("2")}})
	harness.Check(t, err)
	b.AwaitCompacted(k, true)
	expectMatches(t, b.CLI("", "tier", "status").Stdout, `(?m)^prices +0 +0-49 +- +-$`, 1)
	if b.Metric("firn_compaction_freed_bytes_total") == 0 {
		t.Error("the metrics show no bytes freed")
	}
	if err := producer.ProduceSync(harness.Context(t), &kgo.Record{Topic: k.Topic}).FirstErr(); !errors.Is(err, kerr.InvalidRecord) {
		t.Errorf("a record without a key gets %v", err)
	}
	var all kadm.Offsets
	all.AddOffset(k.Topic, 0, k.End(), -1)
	deleted, err := b.Admin().DeleteRecords(harness.Context(t), all)
	if harness.Check(t, err); !errors.Is(deleted.Error(), kerr.PolicyViolation) {
		t.Errorf("DeleteRecords gets %v", deleted.Error())
	}

	b.AlterTopic(k.Topic, harness.Settings{"cleanup.policy": "delete", "remote.storage.enable": "true"})
	b.MakeCold(k.Topic)
	if read := b.VerifyKeys(k); read != len(k.Latest()) {
		t.Errorf("the bucket has %d records for %d keys", read, len(k.Latest()))
	}
}

func TestADefaultOfCompactCostsAColdTopicNothing(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t, harness.EagerCleaner())
	ledger := b.NewTopic("orders", 1, harness.Settings{"remote.log.delete.on.disable": "true", "max.compaction.lag.ms": "1"})
	ledger.Produce(t, b.Client(), harness.Load{Batches: 5, Records: 2, Size: 100})
	b.MakeCold("orders")
	b.Stop()
	b.Settings["log.cleanup.policy"] = "compact"
	b.Start()
	b.Verify(ledger)
	expectMatches(t, b.CLI("", "tier", "status").Stdout, "not compacted while it is in the bucket", 1)
	if blocked := b.Metric("firn_compaction_blocked_partitions"); blocked != 1 {
		t.Errorf("%v partitions are blocked", blocked)
	}
}
