// FindCoordinator, versions 0 to 6.

package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/txn"
)

// The kinds of coordinator that a client can ask for.
const (
	groupCoordinator       = 0
	transactionCoordinator = 1
	shareCoordinator       = 2 // from version 6
)

// findsManyCoordinators is the first version that lists its keys.
const findsManyCoordinators = 4

func (c *call) findCoordinator(ctx context.Context, req *kmsg.FindCoordinatorRequest, resp *kmsg.FindCoordinatorResponse) {
	keys := req.CoordinatorKeys
	if req.Version < findsManyCoordinators {
		keys = []string{req.CoordinatorKey}
	}
	if len(keys) == 0 {
		return
	}
	denials := make([]error, len(keys))
	for i, key := range keys {
		denials[i] = c.checkCoordinatorKey(req, key)
	}
	var topic string
	var unavailable error
	if slices.Contains(denials, nil) { // A client that is refused creates no topic.
		topic, unavailable = c.coordinatorTopic(ctx, req)
	}
	v := c.view(c.replicas.Image(), c.listener)
	c.parting = v.isolated
	for i, key := range keys {
		out, err := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: meta.NoBroker, Port: -1}, cmp.Or(denials[i], unavailable)
		if err == nil {
			err = v.locateCoordinator(topic, &out)
		}
		out.ErrorCode, out.ErrorMessage = c.explain(err)
		resp.Coordinators = append(resp.Coordinators, out)
	}
	first := resp.Coordinators[0]
	resp.NodeID, resp.Host, resp.Port, resp.ErrorCode, resp.ErrorMessage = first.NodeID, first.Host, first.Port, first.ErrorCode, first.ErrorMessage
}

func (c *call) checkCoordinatorKey(req *kmsg.FindCoordinatorRequest, key string) error {
	switch kind := req.CoordinatorType; {
	case kind == groupCoordinator:
		return c.client.Check(acl.Describe, acl.Group(key))
	case kind == transactionCoordinator:
		return c.client.Check(acl.Describe, acl.TransactionalID(key))
	case kind == shareCoordinator && req.Version >= 6:
		return c.client.Check(acl.ClusterAction, acl.Cluster)
	}
	return nil // coordinatorTopic refuses it
}

// coordinatorTopic returns the topic of the kind of coordinator that the request seeks,
// or why there is none.
func (c *call) coordinatorTopic(ctx context.Context, req *kmsg.FindCoordinatorRequest) (topic string, err error) {
	switch kind := req.CoordinatorType; {
	case kind == groupCoordinator:
		topic = group.Topic
	case kind == transactionCoordinator:
		topic = txn.Topic
	case kind == shareCoordinator && req.Version >= 6:
		return "", meta.Refuse(kerr.CoordinatorNotAvailable, "this broker has no share coordinator")
	default:
		return "", meta.Refuse(kerr.InvalidRequest, "there is no coordinator type %d", kind)
	}
	if err := c.ensure(ctx, c.internal[topic]); err != nil {
		return "", meta.Refuse(kerr.CoordinatorNotAvailable, "%s is not there yet: %v", topic, err)
	}
	return topic, nil
}

// locateCoordinator fills in the leader of the partition of topic that holds out.Key.
func (v view) locateCoordinator(topic string, out *kmsg.FindCoordinatorResponseCoordinator) error {
	t := v.image.Topic(topic)
	if t == nil || v.isolated {
		return kerr.CoordinatorNotAvailable
	}
	index := coordinator.PartitionOf(out.Key, len(t.Partitions))
	if out.NodeID = v.leaderOf(t.Partitions[index]); out.NodeID == meta.NoBroker {
		return meta.Refuse(kerr.CoordinatorNotAvailable, "partition %d of %s has no leader on this listener", index, t.Name)
	}
	at := v.image.Broker(out.NodeID).Endpoints[v.listener]
	out.Host, out.Port = at.Host, at.Port
	return nil
}
