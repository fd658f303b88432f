package cli

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	peekBytes      = 1 << 20
	peekWaitMillis = 500 // for the bucket
)

// passUnprintable moves on over offsets that hold nothing to print: aborted records
// whose marker lies beyond the end, and what compaction has removed. The Kafka client
// passes them without a word. It stops at the first partition that has more to wait for.
func (f *feed) passUnprintable(ctx context.Context, topic kadm.TopicDetail) {
	for _, p := range topic.Partitions.Sorted() {
		for b := f.unread[p.Partition]; b.start < b.end; b = f.unread[p.Partition] {
			next := f.peek(ctx, p, b.start)
			if next <= b.start {
				return
			}
			f.reach(p.Partition, next)
		}
	}
}

// peek returns an offset before which, from the given one on, there is nothing to print.
func (f *feed) peek(ctx context.Context, p kadm.PartitionDetail, from int64) int64 {
	part := kmsg.NewFetchRequestTopicPartition()
	part.Partition, part.FetchOffset, part.PartitionMaxBytes = p.Partition, from, peekBytes
	req := kmsg.NewPtrFetchRequest()
	req.MinBytes, req.MaxWaitMillis = 1, peekWaitMillis
	req.Topics = []kmsg.FetchRequestTopic{{Topic: f.topic.Topic, TopicID: f.topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
	if f.committed {
		req.IsolationLevel = 1
	}
	resp, err := req.RequestWith(ctx, f.client.kafka.Broker(int(p.Leader)))
	if err != nil || len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return from
	}
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: from, IsolationLevel: f.isolation()},
		&resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	switch {
	case fetched.Err != nil:
		return from
	case len(fetched.Records) > 0:
		return fetched.Records[0].Offset
	}
	return next
}
