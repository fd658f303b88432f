package main

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

const (
	// The compacted topic is localTimes the size of its local retention, and has
	// valuesPerKey values of keyedBytes for each key.
	localTimes   = 10
	valuesPerKey = 4
	keyedBytes   = 500

	bytesPerKey     = 30 // in the key map
	cleanerPatience = 10 * time.Minute
	keysSetting     = "log.cleaner.dedupe.buffer.size"
)

// compaction reads the most memory that a broker held while it compacted a topic in the
// bucket. The key map holds only three quarters of the keys, so that it is full, and several
// passes are needed.
func (b *bench) compaction(t *scope) {
	const topic = "compacted"
	records := localTimes * b.compactedLocalBytes / keyedBytes
	keys := records / valuesPerKey
	keyBytes := keys * bytesPerKey * 3 / 4
	buffer := keyBytes * 4 / 3 // A quarter of it is left to the logs on disk.
	f := b.startFirn(t, harness.Settings{"log.cleaner.threads": "0", "log.cleaner.backoff.ms": "100", keysSetting: strconv.FormatInt(buffer, 10)})
	f.CreateTopic(topic, 1, harness.Settings{
		"cleanup.policy": "compact", "remote.storage.enable": "true", "min.cleanable.dirty.ratio": "0",
		"local.retention.bytes": strconv.FormatInt(b.compactedLocalBytes, 10), "segment.bytes": strconv.FormatInt(max(mib, b.compactedLocalBytes/2), 10),
	})
	writeKeys(t, f.Client(kgo.ProducerBatchCompression(kgo.NoCompression())), topic, records, keys)
	f.MakeCold(topic)
	f.Stop() // The peak is to be that of the compaction.
	f.Start()

	began := time.Now()
	_, err := f.Admin().AlterBrokerConfigs(t.Context(), []kadm.AlterConfig{{Name: "log.cleaner.threads", Value: new("1")}})
	t.must("start the cleaner", err)
	for f.Metric("firn_compaction_freed_bytes_total") == 0 || f.Metric("firn_compaction_dirty_bytes") > 0 {
		if time.Since(began) > cleanerPatience {
			t.Fatalf("%s is not compacted after %s:\n%s", topic, cleanerPatience, f.CLI("", "tier", "status").Stdout)
		}
		time.Sleep(100 * time.Millisecond)
	}
	s := sample{bytes: records * keyedBytes, elapsed: time.Since(began), resident: resident(t, f.Process().PID(), residentPeak)}
	checkKeys(t, f.Broker, topic, records, keys)

	name := fmt.Sprintf("Compacting %s in the bucket, with %s of it allowed on disk and %s for keys",
		humanize.IBytes(uint64(s.bytes)), humanize.IBytes(uint64(b.compactedLocalBytes)), humanize.IBytes(uint64(keyBytes)))
	e := once(name, f.contestant(), s)
	b.report.figures("Compaction in the bucket", []*entry{e}, memory, rate)
	b.report.want(e, memory, atMost(float64(keyBytes+aboveCache)/mb))
}

// keyAt scatters the keys, so that each segment loses records to many later ones.
func keyAt(offset, keys int64) uint64 {
	return uint64(offset) * 0x9e3779b97f4a7c15 >> 16 % uint64(keys)
}

func writeKeys(t *scope, client *kgo.Client, topic string, records, keys int64) {
	value := make([]byte, keyedBytes)
	rand.Read(value)
	var failure kgo.FirstErrPromise
	for offset := range records {
		client.Produce(t.Context(), &kgo.Record{Topic: topic, Key: binary.BigEndian.AppendUint64(nil, keyAt(offset, keys)), Value: value}, failure.Promise())
	}
	t.must("fill "+topic, failure.Err())
}

// checkKeys fails unless the topic has just the latest record of each key.
func checkKeys(t *scope, broker *harness.Broker, topic string, records, keys int64) {
	latest := map[uint64]int64{}
	for offset := range records {
		latest[keyAt(offset, keys)] = offset
	}
	broker.Scan(topic, harness.Offsets{0: 0}, func(r *kgo.Record) {
		key := binary.BigEndian.Uint64(r.Key)
		if latest[key] != r.Offset {
			t.Fatalf("%s still has offset %d, which offset %d replaces", topic, r.Offset, latest[key])
		}
		delete(latest, key)
	})
	if len(latest) > 0 {
		t.Fatalf("%s has lost %d keys", topic, len(latest))
	}
}
