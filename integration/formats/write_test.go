package formats

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/firn/firn/integration/internal/harness"
)

var write = flag.Int("write", 0, "write the fixtures of this format `version` to testdata")

func TestWriteFixtures(t *testing.T) {
	if *write == 0 {
		t.Skip("runs only with -write=<format version>")
	}
	for _, shape := range []struct {
		name  string
		write func(*testing.T, string)
		open  func(*site)
	}{
		{single, writeFixture, openAndCarryOn}, {cluster, writeFixture, openAndCarryOn},
		{secured, writeSecured, openSecured}, {restored, writeRestored, openAndCarryOn},
	} {
		target, draft := fmt.Sprint("testdata/", *write, "/", shape.name), filepath.Join(t.TempDir(), shape.name)
		if _, err := os.Stat(target); err == nil {
			t.Logf("%s exists, and a fixture is never written again", target)
			continue
		}
		if t.Run("write/"+shape.name, func(t *testing.T) { shape.write(t, draft) }) &&
			t.Run("open/"+shape.name, func(t *testing.T) { shape.open(copyOf(t, draft)) }) {
			harness.Check(t, os.CopyFS(target, os.DirFS(draft)))
		}
	}
}

// blankSite is a site for writing a fixture.
func blankSite(t *testing.T, fixture string) *site {
	useClockAhead(t)
	s := newSite(t, filepath.Base(fixture), harness.Settings{
		"offsets.topic.num.partitions": "4", "transaction.state.log.num.partitions": "2", "group.initial.rebalance.delay.ms": "0",
	})
	s.contents = &contents{
		BrokerSettings: map[string]harness.Settings{}, Topics: map[string]*topic{}, Groups: map[string]*group{}, Transactions: map[string]*transaction{},
	}
	return s
}

func writeFixture(t *testing.T, fixture string) {
	s := blankSite(t, fixture)
	if s.cluster != nil {
		s.growFromOneBroker()
	}
	s.writeByInterval()
	// Each start begins a leader epoch, and the third of these writes nothing. The last keeps
	// what is no longer listed, and so the tombstone.
	for _, act := range []func(){s.writeCold, s.writeWarm, s.awaitSwept} {
		s.start("100")
		act()
		s.stop()
	}
	s.start(anHour)
	s.writeHot()
	s.writeLastAndCrash()
	s.expectEveryKindOfFile()
	s.save(fixture)
}

// growFromOneBroker gives etcd an origin, which every revision then counts from.
func (s *site) growFromOneBroker() {
	b := s.brokers[0]
	external := b.Settings
	b.Settings = external.With(harness.Settings{"etcd.endpoints": "embedded", "etcd.prefix": "/firn"})
	b.Start()
	b.Stop()
	b.Settings = external
	move := []string{"cluster", "move-metadata"}
	for key, value := range external {
		move = append(move, "--override", key+"="+value)
	}
	harness.Output(s.t, harness.Firn(s.t, move...))
	s.remove("broker-1/_etcd")
}

func (s *site) noteClusterID() {
	metadata, err := s.Admin().BrokerMetadata(harness.Context(s.t))
	harness.Check(s.t, err)
	s.ClusterID = metadata.Cluster
}

// writeByInterval has a start of its own, or every topic's small segments would be merged.
func (s *site) writeByInterval() {
	const interval = "remote.upload.interval.ms"
	for _, b := range s.brokers {
		b.Settings[interval] = "1000"
		defer delete(b.Settings, interval)
	}
	s.start("100")
	s.noteClusterID()
	s.create("merged", 1, harness.SegmentPerBatch())
	for range 40 {
		s.putOne(s.client, "merged", 0)
	}
	s.whole().MakeCold("merged")
	s.commit(s.client, "archived", "merged")
	s.Groups["archived"].Saved = true

	// Its only segment stays active.
	s.create("ranged", 1)
	s.putResendable("ranged", 0)
	harness.Eventually(s.t, "the interval has had its effects", func() error {
		var merges float64
		for _, b := range s.brokers {
			merges += b.Metric("firn_merges_total")
		}
		if last := s.Offsets("ranged", harness.LatestTiered)[0]; merges == 0 || last+1 < s.Topics["ranged"].Partitions[0].End {
			return fmt.Errorf("there are %v merges, and ranged is tiered through %d", merges, last)
		}
		return nil
	})
	s.stop()
}

// writePrices writes a topic that is compacted in the bucket. One tombstone is gone, and one has its grace.
func (s *site) writePrices() {
	s.create("prices", 1, harness.Settings{"cleanup.policy": "compact", "remote.storage.enable": "true", "delete.retention.ms": "0"},
		harness.Settings{"segment.bytes": "1048576"}) // Only a segment of a quarter of that gets a key list.
	s.put(s.client, 0, "prices", 0, keyed("a", "1"), keyed("b", "1"), keyed("c", "1"), keyed("d", strings.Repeat("névé", 50_000)))
	s.put(s.client, 0, "prices", 0, keyed("b", ""))
	s.put(s.client, 0, "prices", 0, keyed("a", "2"))
	s.compact("prices")
	s.alter("prices", harness.Settings{"delete.retention.ms": ""})
	s.put(s.client, 0, "prices", 0, keyed("c", ""), keyed("e", "1"))
	s.compact("prices")
}

// writeRestored loses all but the bucket, and goes on in the next generation.
func writeRestored(t *testing.T, fixture string) {
	s := blankSite(t, fixture)
	s.start("100")
	s.noteClusterID()
	s.create("orders", 2, harness.SegmentsOf(2))
	s.putInEachCodec("orders")
	s.putResendable("orders", 1)
	s.whole().MakeCold("orders")
	s.writePrices()
	s.commit(s.client, "billing", "orders")
	s.stop()

	s.restore()
	s.start(anHour)
	s.putInEachCodec("orders")
	s.whole().AwaitUploaded("orders")
	s.commit(s.client, "reports", "orders")
	s.brokers[0].Kill()
	s.files(s.bucket() + "generation/1")
	s.save(fixture)
}

// writeCold writes what will be in the bucket alone, or compacted away.
func (s *site) writeCold() {
	s.create("orders", 2, harness.SegmentsOf(2))
	s.grow("orders", 3)
	s.putInEachCodec("orders")
	s.putResendable("orders", 1)
	s.whole().MakeCold("orders")

	// A manifest folds its first page at 192 segments.
	s.create("long", 1, harness.SegmentPerBatch(), harness.EvictAtOnce())
	for range 200 {
		s.putOne(s.client, "long", 0)
	}
	s.whole().MakeCold("long")

	// Two of these fill a block.
	s.create("large", 1)
	for _, word := range []string{"neve", "firn", "berg"} {
		s.put(s.client, 0, "large", 0, keyed(word, strings.Repeat(word, 100_000)))
	}
	s.whole().MakeCold("large")

	// The last .meta object holds the producers or, if there is none, the manifest does.
	for _, name := range []string{"closed", "emptied"} {
		s.create(name, 1)
		s.putResendable(name, 0)
		s.whole().MakeCold(name)
		s.Topics[name].Cold = true
	}
	s.deleteBefore("emptied", s.Topics["emptied"].Partitions[0].End)

	s.create("latest", 1, harness.Settings{"cleanup.policy": "compact", "delete.retention.ms": "0"})
	s.put(s.client, 0, "latest", 0, keyed("a", "1"), keyed("b", "1"), keyed("c", "1"), keyed("d", "1"))
	s.put(s.client, 0, "latest", 0, keyed("b", ""))
	s.put(s.client, 0, "latest", 0, keyed("a", "2"))
	s.compact("latest")

	s.writePrices()

	s.create("payments", 1, harness.SegmentsOf(3))
	s.pay()
	s.whole().MakeCold("payments")

	s.commit(s.client, "billing", "orders")
	s.commit(s.client, "disbanded", "orders")
}

// writeWarm writes what will be in both tiers, or never tiered.
func (s *site) writeWarm() {
	s.putInEachCodec("orders")
	s.deleteBefore("orders", 7) // within a batch, in the second segment
	s.create("audit.local", 1, harness.SegmentsOf(2), harness.Settings{"remote.storage.enable": "false"})
	s.putInEachCodec("audit.local")
	s.putResendable("audit.local", 0)

	s.alter("latest", harness.Settings{"delete.retention.ms": ""})
	s.put(s.client, 0, "latest", 0, keyed("c", ""), keyed("e", "1"))
	s.compact("latest")

	s.pay()
	s.deleteGroup("disbanded")
	s.configure(kmsg.ConfigResourceTypeBroker, "", harness.Settings{"message.max.bytes": "2000000"})
	s.configure(kmsg.ConfigResourceTypeBroker, "1", harness.Settings{"log.cleaner.threads": "2"})
	s.configure(kmsg.ConfigResourceTypeGroupConfig, "shipping", harness.Settings{"consumer.session.timeout.ms": fmt.Sprint(sessionMillis)})
}

// writeHot writes what no checkpoint will cover, and what has yet to end.
func (s *site) writeHot() {
	s.putInEachCodec("orders")
	s.put(s.client, 0, "latest", 0, keyed("f", "1"))
	s.put(s.client, 0, "prices", 0, keyed("f", "1"))
	s.putOne(s.client, "ranged", 0)
	s.pay()
	s.renew("older-committed")
	for _, flow := range harness.Flows() {
		s.begin(string(flow)+"-open", flow, "payments")
	}
	s.putOne(s.client, "payments", 0)

	s.joinClassic("billing", "orders")
	s.commit(s.client, "billing", "orders")
	s.joinConsumer("shipping", "orders", "payments")
	s.commit(s.client, "shipping", "payments")
	s.commit(s.client, "reports", "long")
	s.commit(s.Client(kgo.MaxVersions(kversion.V2_0_0())), "search", "latest")
}

// pay commits and aborts a transaction in each flow, all four overlapping.
func (s *site) pay() {
	for _, flow := range harness.Flows() {
		s.begin(string(flow)+"-committed", flow, "payments")
		s.begin(string(flow)+"-aborted", flow, "payments")
	}
	for _, flow := range harness.Flows() {
		s.end(string(flow)+"-aborted", harness.Aborted)
		s.end(string(flow)+"-committed", harness.Committed)
	}
}

// writeLastAndCrash deletes a topic and kills broker 1. In a cluster, broker 3 misses
// that, some records and a reassignment, and broker 2 leaves while it can be elected.
func (s *site) writeLastAndCrash() {
	s.create("scratch", 1)
	s.putOne(s.client, "scratch", 0)
	s.whole().MakeCold("scratch")
	if c := s.cluster; c != nil {
		s.create("moving", 1)
		c.Reassign("moving", 0, 1, 2)
		c.AwaitISR("moving", 0, 1, 2)
		c.Broker(3).Stop()
		c.AwaitInSync("orders")
		c.Reassign("moving", 0, 1, 3)
		s.Topics["moving"].Partitions[0].Replicas = []int32{1, 3}
		s.putOne(s.client, "moving", 0)
	}
	s.putInEachCodec("orders")
	s.whole().AwaitUploaded("orders")
	s.DeleteTopic("scratch")
	delete(s.Topics, "scratch")
	s.DeletedTopics = []string{"scratch"}
	harness.Eventually(s.t, "the deleted topic's objects are gone", func() error {
		if left, _ := filepath.Glob(filepath.Join(s.root, s.bucket(), "topics/scratch-*/*/*")); len(left) > 0 {
			return fmt.Errorf("%q are left", left)
		}
		return nil
	})
	if s.cluster != nil {
		s.cluster.Broker(2).Stop()
	}
	s.brokers[0].Kill()
}

func (s *site) expectEveryKindOfFile() {
	for _, name := range []string{"partition.metadata", "checkpoint.json", "compaction.json", "start.json", "*.index", "*.timeindex", "*.txnindex", "*.snapshot"} {
		s.files("broker-1/*/" + name)
	}
	for _, name := range []string{"generation/0", "cluster/*.json", "topics/*/*/*.meta", "topics/*/*/manifest.*", "topics/*/*/page.*", "topics/*/*/*.keys", "groups/*/*"} {
		s.files(s.bucket() + name)
	}
	if s.cluster != nil {
		s.files("broker-*/clean-stop")
	}
}

// keyed makes a tombstone of an empty value.
func keyed(key, value string) *kgo.Record {
	if value == "" {
		return &kgo.Record{Key: []byte(key)}
	}
	return kgo.KeyStringRecord(key, value)
}
