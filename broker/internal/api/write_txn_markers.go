// WriteTxnMarkers, versions 0 to 2. Coordinators send it, and operators to abort.

package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/txn"
	"github.com/firn/firn/protocol"
	"github.com/firn/firn/protocol/record"
)

func (c *call) writeTxnMarkers(ctx context.Context, req *kmsg.WriteTxnMarkersRequest, resp *kmsg.WriteTxnMarkersResponse) {
	if !c.client.May(acl.Alter, acl.Cluster) && c.refuse(req, c.client.Check(acl.ClusterAction, acl.Cluster)) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	for _, in := range req.Markers {
		var partitions []txn.Partition
		for _, t := range in.Topics {
			partitions = appendPartitions(partitions, t.Topic, t.Partitions)
		}
		if len(partitions) == 0 {
			continue
		}
		errs := c.txns.Mark(ctx, record.Marker{
			ProducerID: in.ProducerID, ProducerEpoch: in.ProducerEpoch, CoordinatorEpoch: in.CoordinatorEpoch,
			Commit: in.Committed, Bumped: in.TransactionVersion >= transactionVersion, Sent: protocol.SendingOf(&in),
		}, partitions)
		answer := kmsg.WriteTxnMarkersResponseMarker{ProducerID: in.ProducerID}
		for _, t := range in.Topics {
			out := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic}
			for i, index := range t.Partitions {
				if errs[i] != nil {
					errs[i] = c.markerError(errs[i], t.Topic, index)
				}
				out.Partitions = append(out.Partitions, kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: index, ErrorCode: c.code(errs[i])})
			}
			answer.Topics, errs = append(answer.Topics, out), errs[len(t.Partitions):]
		}
		resp.Markers = append(resp.Markers, answer)
	}
}

// markerError calls a partition unknown, as Kafka does here, unless this broker has a replica.
func (c *call) markerError(err error, topic string, index int32) error {
	if p := c.replicas.Image().Topic(topic).Partition(index); p != nil && !slices.Contains(p.Replicas, c.settings.NodeID) {
		return kerr.UnknownTopicOrPartition
	}
	return kafkaError(err, kerr.KafkaStorageError)
}
