package formats

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/protocol/record"
)

// check holds what clients see against the site's contents, and changes none of it.
func (s *site) check() {
	s.t.Helper()
	metadata, err := s.Admin().Metadata(harness.Context(s.t))
	harness.Check(s.t, err)
	metadata.Topics.FilterInternal()
	expect(s, "the cluster's id", metadata.Cluster, s.ClusterID)
	expect(s, "the topics", metadata.Topics.Names(), slices.Sorted(maps.Keys(s.Topics)))
	for id, settings := range s.BrokerSettings {
		s.checkSettings(kmsg.ConfigResourceTypeBroker, id, settings)
	}
	for name := range s.Topics {
		s.checkTopic(name)
	}
	for id, g := range s.Groups {
		s.checkSettings(kmsg.ConfigResourceTypeGroupConfig, id, g.Settings)
		expect(s, "the offsets of "+id, s.offsetsOf(id), g.Offsets)
		if g.Member != nil {
			expect(s, "the member of "+id, *s.memberOf(id, g.Member.Protocol), *g.Member)
		}
	}
	for id, x := range s.Transactions {
		if err := s.compareTransaction(id); err != nil {
			s.t.Error(err)
		}
		if x.Renewed {
			expect(s, "the epoch that "+id+" asks for again", s.epochAfter(id, x.Epoch-1), x.Epoch)
		}
	}
}

func expect[V any](s *site, what string, got, want V) {
	s.t.Helper()
	if !reflect.DeepEqual(got, want) {
		s.t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func (s *site) checkSettings(kind kmsg.ConfigResourceType, name string, want harness.Settings) {
	s.t.Helper()
	if len(want) == 0 {
		return
	}
	req := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kind, ResourceName: name, ConfigNames: slices.Collect(maps.Keys(want))},
	}}
	resp := ask(s, s.client, req, func(resp *kmsg.DescribeConfigsResponse) int16 { return resp.Resources[0].ErrorCode })
	got := harness.Settings{}
	for _, config := range resp.Resources[0].Configs {
		got[config.Name] = *config.Value
	}
	expect(s, fmt.Sprintf("the settings of %v %q", kind, name), got, want)
}

func (s *site) checkTopic(name string) {
	s.t.Helper()
	t := s.Topics[name]
	if s.cluster != nil { // A reassignment may have to finish.
		s.cluster.AwaitPartitions(name, name+" is on its replicas", func(number int32, p harness.Partition) bool {
			return slices.Equal(p.Replicas, t.Partitions[number].Replicas) && len(p.ISR) == len(p.Replicas)
		})
	}
	described := s.describe(name)
	expect(s, "the id of "+name, base64.RawURLEncoding.EncodeToString(described.TopicID[:]), t.ID)
	expect(s, "the settings of "+name, s.TopicSettings(name), t.Settings)

	starts, ends := harness.Offsets{}, harness.Offsets{}
	for number, p := range t.Partitions {
		starts[int32(number)], ends[int32(number)] = p.Start, p.End
		s.checkResending(name, int32(number))
		s.checkEpochs(name, int32(number))
	}
	expect(s, "the log starts of "+name, s.Offsets(name, harness.Earliest), starts)
	expect(s, "the ends of "+name, s.Offsets(name, harness.Latest), ends)
	s.checkRecords(name, starts, ends, kgo.ReadUncommitted())

	// A marker has the broker's time, and would be what a lookup finds.
	if first := t.Partitions[0]; len(first.Aborted) > 0 {
		s.checkRecords(name, starts, s.stableOffsets(name, ends), kgo.ReadCommitted())
	} else if len(first.Records) > 0 {
		middle := first.Records[len(first.Records)/2]
		expect(s, "the offset in "+name+" for the time of "+middle, s.Offsets(name, timeOf(middle))[0], offsetOf(middle))
	}
}

// stableOffsets checks and returns where a topic's first open transaction begins.
func (s *site) stableOffsets(name string, ends harness.Offsets) harness.Offsets {
	s.t.Helper()
	stable := maps.Clone(ends)
	for _, x := range s.Transactions {
		if x.Topic == name {
			stable[0] = min(stable[0], x.Offsets[0])
		}
	}
	listed, err := s.Admin().ListCommittedOffsets(harness.Context(s.t), name)
	harness.Check(s.t, errors.Join(err, listed.Error()))
	expect(s, "the last stable offset of "+name, listed[name][0].Offset, stable[0])
	return stable
}

func (s *site) checkRecords(name string, from, end harness.Offsets, isolation kgo.IsolationLevel) {
	s.t.Helper()
	consumer := s.Consumer(name, from, kgo.FetchIsolationLevel(isolation), kgo.KeepControlRecords())
	defer consumer.Close()
	read := map[int32][]string{}
	harness.Check(s.t, harness.Drain(s.t.Context(), consumer, from, end, func(r *kgo.Record) {
		if !r.Attrs.IsControl() {
			read[r.Partition] = append(read[r.Partition], line(r, r.LeaderEpoch, r.Attrs.CompressionType()))
		}
	}))
	for number, p := range s.Topics[name].Partitions {
		want := slices.DeleteFunc(slices.Clone(p.Records), func(line string) bool {
			return offsetOf(line) >= end[int32(number)] || isolation == kgo.ReadCommitted() && slices.Contains(p.Aborted, offsetOf(line))
		})
		got := read[int32(number)]
		for len(got) > 0 && len(want) > 0 && got[0] == want[0] {
			got, want = got[1:], want[1:]
		}
		if len(got)+len(want) > 0 {
			s.t.Errorf("partition %d of %s, with isolation level %v:\n got %q\nwant %q", number, name, isolation, got[:min(1, len(got))], want[:min(1, len(want))])
		}
	}
}

func (s *site) checkResending(name string, number int32) {
	s.t.Helper()
	for _, first := range s.Topics[name].Partitions[number].Resendable {
		producer := record.Producer{ID: first.ProducerID, Epoch: first.Epoch, Sequence: first.Sequence}
		batch := record.Build(record.None, &producer, record.Record{Timestamp: firstTime.UnixMilli()})
		described := s.describe(name)
		resp := ask(s, s.client.Broker(int(described.Partitions[number].Leader)), &kmsg.ProduceRequest{Topics: []kmsg.ProduceRequestTopic{{
			Topic: name, TopicID: described.TopicID, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: number, Records: batch}},
		}}}, func(resp *kmsg.ProduceResponse) int16 { return resp.Topics[0].Partitions[0].ErrorCode })
		expect(s, fmt.Sprintf("the offset in %s of %+v, sent again", name, producer), resp.Topics[0].Partitions[0].BaseOffset, first.Offset)
	}
}

func (s *site) checkEpochs(name string, number int32) {
	s.t.Helper()
	p := s.Topics[name].Partitions[number]
	for epoch, end := range p.EpochEnds {
		if end <= p.Start {
			continue
		}
		var req kadm.OffsetForLeaderEpochRequest
		req.Add(name, number, epoch)
		var answer kadm.OffsetForLeaderEpoch
		harness.Eventually(s.t, "the leader says where an epoch ends", func() error {
			answers, err := s.Admin().OffsetForLeaderEpoch(harness.Context(s.t), req)
			answer = answers[name][number]
			return errors.Join(err, answer.Err)
		})
		expect(s, fmt.Sprintf("the end of epoch %d in partition %d of %s", epoch, number, name), answer.EndOffset, end)
	}
}

func (s *site) compareTransaction(id string) error {
	s.t.Helper()
	got := ask(s, s.client, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{id}},
		func(resp *kmsg.DescribeTransactionsResponse) int16 { return resp.TransactionStates[0].ErrorCode }).TransactionStates[0]
	if want := s.Transactions[id]; got.State != want.State || got.ProducerID != want.ProducerID || got.ProducerEpoch != want.Epoch {
		return fmt.Errorf("%s is %+v, want %+v", id, got, want)
	}
	return nil
}
