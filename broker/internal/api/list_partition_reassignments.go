// ListPartitionReassignments, version 0.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
)

// listPartitionReassignments fails rather than answer from an old image: those
// who find a move over go on to stop the broker that it left. It passes over
// what does not exist, and takes a null list for all partitions.
func (c *call) listPartitionReassignments(ctx context.Context, req *kmsg.ListPartitionReassignmentsRequest, resp *kmsg.ListPartitionReassignmentsResponse) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout(req.TimeoutMillis))
	defer cancel()
	im, err := c.imageFor(ctx, acl.Describe, acl.Cluster)
	if err == nil {
		err = c.replicas.Await(ctx, im.Revision) // so that Metadata agrees
	}
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = c.explain(err)
		return
	}
	wanted := make(map[topicPartition]bool)
	for _, t := range req.Topics {
		for _, index := range t.Partitions {
			wanted[topicPartition{t.Topic, index}] = true
		}
	}
	for _, t := range im.Topics() {
		out := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Name}
		for i, p := range t.Partitions {
			if index := int32(i); p.Move != nil && (req.Topics == nil || wanted[topicPartition{t.Name, index}]) {
				out.Partitions = append(out.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition: index, Replicas: p.Replicas, AddingReplicas: p.Adding(), RemovingReplicas: p.Removing(),
				})
			}
		}
		if len(out.Partitions) > 0 {
			resp.Topics = append(resp.Topics, out)
		}
	}
}
