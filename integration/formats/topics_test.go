package formats

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// These change topics, and note in the site's contents what should come of it.

// firstTime is the timestamp of offset 0. Each later record is a second newer.
var firstTime = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// create makes a topic whose records and segments never grow too old.
func (s *site) create(name string, partitions int, settings ...harness.Settings) {
	s.t.Helper()
	own := harness.Settings{"retention.ms": "-1", "segment.ms": "9223372036854775807"}.With(settings...)
	s.CreateTopic(name, partitions, own)
	s.Topics[name] = &topic{Settings: own}
	s.notePartitions(name, partitions)
}

func (s *site) grow(name string, partitions int) {
	s.t.Helper()
	grown, err := s.Admin().UpdatePartitions(harness.Context(s.t), partitions, name)
	harness.Check(s.t, errors.Join(err, grown.Error()))
	s.notePartitions(name, partitions)
}

func (s *site) notePartitions(name string, partitions int) {
	s.t.Helper()
	if s.cluster != nil {
		s.cluster.Partitions(name)
	}
	t, described := s.Topics[name], s.describe(name)
	t.ID = base64.RawURLEncoding.EncodeToString(described.TopicID[:])
	for _, p := range described.Partitions[len(t.Partitions):partitions] {
		t.Partitions = append(t.Partitions, &partition{Replicas: p.Replicas, EpochEnds: map[int32]int64{}})
	}
}

// alter removes the settings whose values are empty.
func (s *site) alter(name string, settings harness.Settings) {
	s.t.Helper()
	s.AlterTopic(name, settings)
	for key, value := range settings {
		if s.Topics[name].Settings[key] = value; value == "" {
			delete(s.Topics[name].Settings, key)
		}
	}
}

// configure gives a broker or a group settings.
func (s *site) configure(kind kmsg.ConfigResourceType, name string, settings harness.Settings) {
	s.t.Helper()
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for key, value := range settings {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Value: &value})
	}
	req := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
	ask(s, s.client, req, func(resp *kmsg.IncrementalAlterConfigsResponse) int16 { return resp.Resources[0].ErrorCode })
	if kind == kmsg.ConfigResourceTypeBroker {
		s.BrokerSettings[name] = settings
	} else {
		s.group(name).Settings = settings
	}
}

// put sends records together, through a client that compresses with codec. In a
// compacted topic it takes each to have replaced its key's last.
func (s *site) put(client *kgo.Client, codec uint8, name string, number int32, records ...*kgo.Record) {
	s.t.Helper()
	t := s.Topics[name]
	p := t.Partitions[number]
	for i, r := range records {
		r.Topic, r.Partition, r.Timestamp = name, number, firstTime.Add(time.Duration(p.End+int64(i))*time.Second)
	}
	harness.Check(s.t, client.ProduceSync(harness.Context(s.t), records...).FirstErr())
	epoch := s.describe(name).Partitions[number].LeaderEpoch
	for _, r := range records {
		if r.Offset != p.End {
			s.t.Fatalf("partition %d of %s should end at %d, and gave offset %d", number, name, p.End, r.Offset)
		}
		if t.compacted() {
			p.Records = slices.DeleteFunc(p.Records, func(line string) bool { return strings.Fields(line)[2] == "'"+string(r.Key)+"'" })
		}
		p.Records = append(p.Records, line(r, epoch, codec))
		p.End++
	}
	p.EpochEnds[epoch] = p.End
}

// putOne sends an uncompressed record with a key of its own, and returns it.
func (s *site) putOne(client *kgo.Client, name string, number int32) *kgo.Record {
	s.t.Helper()
	r := kgo.KeyStringRecord(fmt.Sprint("k", s.Topics[name].Partitions[number].End), "snow")
	s.put(client, 0, name, number, r)
	return r
}

// putInEachCodec sends each of a topic's partitions a batch of three in each codec.
func (s *site) putInEachCodec(name string) {
	s.t.Helper()
	for id, codec := range codecs {
		client := s.Client(kgo.ProducerBatchCompression(codec.CompressionCodec), kgo.ProducerLinger(100*time.Millisecond))
		for number := range int32(len(s.Topics[name].Partitions)) {
			s.put(client, uint8(id), name, number,
				// Clients send a batch plain unless compression pays.
				kgo.KeyStringRecord(codec.name, strings.Repeat("firn", 30)),
				&kgo.Record{Value: []byte{}, Headers: []kgo.RecordHeader{{Key: "from", Value: []byte("glacier")}, {Key: "to"}}},
				&kgo.Record{Key: []byte{}})
		}
	}
}

// putResendable has a new producer send as many batches as a broker remembers.
func (s *site) putResendable(name string, number int32) {
	s.t.Helper()
	client, p := s.Client(), s.Topics[name].Partitions[number]
	for sequence := range int32(5) {
		r := s.putOne(client, name, number)
		p.Resendable = append(p.Resendable, sent{r.ProducerID, r.ProducerEpoch, sequence, r.Offset})
	}
}

// deleteBefore raises the log start of a topic's first partition.
func (s *site) deleteBefore(name string, offset int64) {
	s.t.Helper()
	var below kadm.Offsets
	below.AddOffset(name, 0, offset, -1)
	deleted, err := s.Admin().DeleteRecords(harness.Context(s.t), below)
	harness.Check(s.t, errors.Join(err, deleted.Error()))
	p := s.Topics[name].Partitions[0]
	p.Start, p.Records = offset, slices.DeleteFunc(p.Records, func(line string) bool { return offsetOf(line) < offset })
}

// compact has all of a topic compacted, in the bucket or by every replica, and then keeps it as it is.
func (s *site) compact(name string) {
	s.t.Helper()
	t := s.Topics[name]
	p, purges := t.Partitions[0], t.Settings["delete.retention.ms"] == "0"
	p.Records = slices.DeleteFunc(p.Records, func(line string) bool { return purges && strings.Fields(line)[3] == "null" })
	s.alter(name, harness.Settings{"max.compaction.lag.ms": "50"})
	defer s.alter(name, harness.Settings{"max.compaction.lag.ms": ""})
	if t.tiered() {
		s.whole().MakeCold(name)
		harness.Eventually(s.t, "the bucket's "+name+" is compacted", func() error {
			if left := len(s.ReadAll(name)); left > len(p.Records) {
				return fmt.Errorf("it has %d records, and should have %d", left, len(p.Records))
			}
			return nil
		})
		return
	}
	for _, b := range s.brokers {
		harness.Eventually(s.t, fmt.Sprintf("broker %d has compacted %s", b.ID, name), func() error {
			if c := b.Compaction(name); c.Clean < p.End || purges && c.Tombstone != nil {
				return fmt.Errorf("it ends at %d, and has %+v", p.End, c)
			}
			return nil
		})
	}
}
