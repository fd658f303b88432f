// AlterPartitionReassignments, versions 0 and 1.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/controller"
	"github.com/firn/firn/broker/internal/meta"
)

var errRepeatedPartition = meta.Refuse(kerr.InvalidRequest, "the request names this partition more than once")

// alterPartitionReassignments starts moves, and cancels those whose replicas are
// null. It answers once they are recorded, which is before any copying.
func (c *call) alterPartitionReassignments(ctx context.Context, req *kmsg.AlterPartitionAssignmentsRequest, resp *kmsg.AlterPartitionAssignmentsResponse) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout(req.TimeoutMillis))
	defer cancel()
	resp.AllowReplicationFactorChange = req.AllowReplicationFactorChange
	outcomes, err := c.reassign(ctx, req)
	resp.ErrorCode, resp.ErrorMessage = c.explain(err)
	for _, t := range req.Topics {
		out := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: t.Topic}
		for _, in := range t.Partitions {
			// A client may look only at the partitions, or only at the whole.
			p := kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: in.Partition, ErrorCode: resp.ErrorCode, ErrorMessage: resp.ErrorMessage}
			if err == nil {
				p.ErrorCode, p.ErrorMessage = c.explain(outcomes[topicPartition{t.Topic, in.Partition}])
			}
			out.Partitions = append(out.Partitions, p)
		}
		resp.Topics = append(resp.Topics, out)
	}
}

func (c *call) reassign(ctx context.Context, req *kmsg.AlterPartitionAssignmentsRequest) (map[topicPartition]error, error) {
	im, err := c.imageFor(ctx, acl.Alter, acl.Cluster)
	if err != nil {
		return nil, err
	}
	type order struct {
		name     topicPartition
		replicas []int32
	}
	var orders []order
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			orders = append(orders, order{topicPartition{t.Topic, p.Partition}, p.Replicas})
		}
	}

	outcomes := make(map[topicPartition]error)
	var names []topicPartition
	var moves []controller.Reassignment
	for o, repeated := range distinct(orders, func(o order) topicPartition { return o.name }) {
		switch id, err := o.name.find(im); {
		case repeated:
			outcomes[o.name] = errRepeatedPartition
		case err != nil:
			outcomes[o.name] = err
		default:
			names, moves = append(names, o.name), append(moves, controller.Reassignment{Partition: id, Replicas: o.replicas})
		}
	}
	moved, revision, err := c.controller.Reassign(ctx, moves, req.AllowReplicationFactorChange)
	if err != nil {
		return nil, err
	}
	for i, name := range names {
		outcomes[name] = moved[i]
	}
	return outcomes, c.replicas.Await(ctx, revision)
}
