// FindCoordinator, versions 0 to 6.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/broker/internal/meta"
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
	unavailable := c.prepareCoordinators(ctx, req)
	v := c.view(c.replicas.Image(), c.listener)
	c.parting = v.isolated
	for _, key := range keys {
		out, err := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: meta.NoBroker, Port: -1}, unavailable
		if err == nil {
			err = v.locateGroup(&out)
		}
		out.ErrorCode, out.ErrorMessage = c.explain(err)
		resp.Coordinators = append(resp.Coordinators, out)
	}
	first := resp.Coordinators[0]
	resp.NodeID, resp.Host, resp.Port, resp.ErrorCode, resp.ErrorMessage = first.NodeID, first.Host, first.Port, first.ErrorCode, first.ErrorMessage
}

// prepareCoordinators returns why there is none of the kind that the request seeks.
func (c *call) prepareCoordinators(ctx context.Context, req *kmsg.FindCoordinatorRequest) error {
	switch kind := req.CoordinatorType; {
	case kind == groupCoordinator:
		if err := c.ensureOffsetsTopic(ctx); err != nil {
			return meta.Refuse(kerr.CoordinatorNotAvailable, "%s is not there yet: %v", group.Topic, err)
		}
		return nil
	case kind == transactionCoordinator:
		c.noTransactionsLog.Do(func() {
			c.logger.Warn("a client waits for a transaction coordinator, and this broker has none", "client", c.header.ClientID)
		})
		return meta.Refuse(kerr.CoordinatorNotAvailable, "this broker has no transaction coordinator")
	case kind == shareCoordinator && req.Version >= 6:
		return meta.Refuse(kerr.CoordinatorNotAvailable, "this broker has no share coordinator")
	default:
		return meta.Refuse(kerr.InvalidRequest, "there is no coordinator type %d", kind)
	}
}

// locateGroup fills in the leader of the partition that holds the group out.Key.
func (v view) locateGroup(out *kmsg.FindCoordinatorResponseCoordinator) error {
	t := v.image.Topic(group.Topic)
	if t == nil || v.isolated {
		return kerr.CoordinatorNotAvailable
	}
	index := group.PartitionOf(out.Key, len(t.Partitions))
	if out.NodeID = v.leaderOf(t.Partitions[index]); out.NodeID == meta.NoBroker {
		return meta.Refuse(kerr.CoordinatorNotAvailable, "partition %d of %s has no leader on this listener", index, t.Name)
	}
	at := v.image.Broker(out.NodeID).Endpoints[v.listener]
	out.Host, out.Port = at.Host, at.Port
	return nil
}
