package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// EagerCleaner is the broker settings with which a topic that is due is compacted at once.
func EagerCleaner() Settings {
	return Settings{"log.cleaner.backoff.ms": "20", "log.retention.check.interval.ms": "50"}
}

// CompactAtOnce is the topic settings with which every record is soon due, the
// tombstones too.
func CompactAtOnce() Settings {
	return Settings{"cleanup.policy": "compact", "max.compaction.lag.ms": "50", "delete.retention.ms": "0"}
}

// Keyed writes records with keys to partition 0 of a topic, and remembers them.
type Keyed struct {
	Topic   string
	written []*kgo.Record // by offset
}

// Put sends records, each of a key and its value, and waits until they are acknowledged.
// An empty value makes a tombstone.
func (k *Keyed) Put(t T, client *kgo.Client, keysAndValues ...string) {
	t.Helper()
	var records []*kgo.Record
	for pair := range slices.Chunk(keysAndValues, 2) {
		r := &kgo.Record{Topic: k.Topic, Key: []byte(pair[0]), Headers: []kgo.RecordHeader{{Key: "n", Value: fmt.Append(nil, k.End()+int64(len(records)))}}}
		if pair[1] != "" {
			r.Value = []byte(pair[1])
		}
		records = append(records, r)
	}
	must(t, "produce to "+k.Topic, client.ProduceSync(Context(t), records...).FirstErr())
	for _, r := range records {
		if k.written = append(k.written, r); r.Offset != k.End()-1 {
			t.Fatalf("record %d of %s has offset %d", k.End()-1, k.Topic, r.Offset)
		}
	}
}

// End returns the offset after the last record.
func (k *Keyed) End() int64 { return int64(len(k.written)) }

// Latest returns the last record of each key that is not deleted, in order.
func (k *Keyed) Latest() []*kgo.Record { return latest(k.written) }

func latest(records []*kgo.Record) []*kgo.Record {
	byKey := map[string]*kgo.Record{}
	for _, r := range records {
		if byKey[string(r.Key)] = r; r.Value == nil {
			delete(byKey, string(r.Key))
		}
	}
	return slices.SortedFunc(maps.Values(byKey), func(a, b *kgo.Record) int { return int(a.Offset - b.Offset) })
}

// VerifyKeys reads a topic whose last record is not a tombstone. Each record must be
// as it was written, and each key have its latest value. It returns how many it read.
func (e *Endpoint) VerifyKeys(k *Keyed) int {
	e.t.Helper()
	var read []*kgo.Record
	e.Scan(k.Topic, Offsets{0: 0}, func(r *kgo.Record) {
		want := k.written[r.Offset]
		if !bytes.Equal(r.Key, want.Key) || !bytes.Equal(r.Value, want.Value) || (r.Value == nil) != (want.Value == nil) ||
			r.Timestamp.UnixMilli() != want.Timestamp.UnixMilli() || fmt.Sprint(r.Headers) != fmt.Sprint(want.Headers) {
			e.t.Fatalf("%s has %+v, and was sent %+v", k.Topic, r, want)
		}
		read = append(read, want)
	})
	if got, want := latest(read), k.Latest(); !slices.Equal(got, want) {
		e.t.Fatalf("%s has values for %d keys, and should have others for %d", k.Topic, len(got), len(want))
	}
	return len(read)
}

// Compaction is what a replica has noted on its disk.
type Compaction struct {
	Gaps, Purged, Clean int64
	Tombstone           *struct{ Offset int64 }
}

// Compaction reads how far the broker has compacted partition 0 of a topic.
func (b *Broker) Compaction(topic string) (c Compaction) {
	b.t.Helper()
	if data, err := os.ReadFile(filepath.Join(b.PartitionDir(topic, 0), "compaction.json")); err == nil {
		must(b.t, "decode compaction.json", json.Unmarshal(data, &c))
	}
	return c
}

// AwaitCompacted waits until the broker has compacted all of a topic and, if purged
// is set, dropped its tombstones.
func (b *Broker) AwaitCompacted(k *Keyed, purged bool) {
	b.t.Helper()
	Eventually(b.t, fmt.Sprintf("the broker at %s has compacted %s", b.Addr, k.Topic), func() error {
		if c := b.Compaction(k.Topic); c.Clean < k.End() || purged && c.Tombstone != nil {
			return fmt.Errorf("it ends at %d, and has %+v", k.End(), c)
		}
		return nil
	})
}
