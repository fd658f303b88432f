// ListOffsets, versions 1 to 10.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/fetch"
	"github.com/firn/firn/broker/internal/replica"
)

// placeSince is the first version of ListOffsets that may ask for each place.
var placeSince = map[int64]int16{
	replica.Latest: 1, replica.Earliest: 1, replica.Newest: 7, replica.EarliestLocal: 8, replica.LatestTiered: 9,
}

const (
	// maxSearches bounds the searches of one request that run at once. A bound
	// over all requests would let a stalled store hold up searches on disk.
	maxSearches = 16

	listOffsetsNotAvailable = 5 // the first version with OFFSET_NOT_AVAILABLE
	listOffsetsTimeout      = 10
)

func (c *call) listOffsets(ctx context.Context, req *kmsg.ListOffsetsRequest, resp *kmsg.ListOffsetsResponse) {
	limit := untimed
	if req.Version >= listOffsetsTimeout && req.TimeoutMillis > 0 {
		limit = adminTimeout(req.TimeoutMillis)
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	mentions := make(map[topicPartition]int)
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			mentions[topicPartition{t.Topic, p.Partition}]++
		}
	}
	// What is not yet committed is for brokers to know. Others who ask for it count as consumers.
	asker := replica.Asker{ID: replica.Consumer, Stable: req.IsolationLevel == fetch.ReadCommitted}
	if c.isBroker() {
		asker.ID = req.ReplicaID
	}
	var searches errgroup.Group
	searches.SetLimit(maxSearches)
	for _, t := range req.Topics {
		var denied error
		if asker.ID == replica.Consumer {
			denied = c.client.Check(acl.Describe, acl.Topic(t.Topic))
		}
		// Searches hold pointers into outs, which therefore must not grow past its capacity.
		outs := make([]kmsg.ListOffsetsResponseTopicPartition, 0, len(t.Partitions))
		for in := range distinct(t.Partitions, func(p kmsg.ListOffsetsRequestTopicPartition) int32 { return p.Partition }) {
			outs = append(outs, kmsg.NewListOffsetsResponseTopicPartition())
			out := &outs[len(outs)-1]
			out.Partition = in.Partition
			switch {
			case denied != nil:
				out.ErrorCode = c.code(denied)
			case mentions[topicPartition{t.Topic, in.Partition}] > 1:
				out.ErrorCode = c.code(kerr.InvalidRequest)
			case in.Timestamp >= 0 || in.Timestamp == replica.Newest:
				searches.Go(func() error {
					out.ErrorCode = c.code(c.listOffset(ctx, asker, t.Topic, in, out))
					return nil
				})
			default:
				out.ErrorCode = c.code(c.listOffset(ctx, asker, t.Topic, in, out))
			}
		}
		resp.Topics = append(resp.Topics, kmsg.ListOffsetsResponseTopic{Topic: t.Topic, Partitions: outs})
	}
	_ = searches.Wait() // each search has put its error in its own answer
}

func (c *call) listOffset(ctx context.Context, asker replica.Asker, topic string, in kmsg.ListOffsetsRequestTopicPartition, out *kmsg.ListOffsetsResponseTopicPartition) error {
	if since, known := placeSince[in.Timestamp]; in.Timestamp < 0 && (!known || c.header.Version < since) {
		return kerr.UnsupportedVersion
	}
	p, err := c.replicas.Partition(topic, in.Partition)
	if err != nil {
		return err
	}
	found, err := p.ListOffsetFor(ctx, asker, in.Timestamp, in.CurrentLeaderEpoch)
	if err != nil {
		return searchError(err, c.header.Version)
	}
	out.Offset, out.Timestamp, out.LeaderEpoch = found.Offset, found.Timestamp, found.Epoch
	return nil
}

// searchError turns a failed search into an error that clients retry. A slow
// or broken store is a storage error, which they all take as passing.
func searchError(err error, version int16) *kerr.Error {
	switch kind := kafkaError(err, kerr.KafkaStorageError); {
	case kind == kerr.RequestTimedOut, kind == kerr.OffsetOutOfRange:
		return kerr.KafkaStorageError
	case kind == kerr.OffsetNotAvailable && version < listOffsetsNotAvailable:
		return kerr.LeaderNotAvailable
	default:
		return kind
	}
}
