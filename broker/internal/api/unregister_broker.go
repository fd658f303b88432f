// UnregisterBroker, version 0.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
)

func (c *call) unregisterBroker(ctx context.Context, req *kmsg.UnregisterBrokerRequest, resp *kmsg.UnregisterBrokerResponse) {
	ctx, cancel := context.WithTimeout(ctx, untimed)
	defer cancel()
	resp.ErrorCode, resp.ErrorMessage = c.explain(c.unregister(ctx, req.BrokerID))
}

func (c *call) unregister(ctx context.Context, id int32) error {
	if err := c.client.Check(acl.Alter, acl.Cluster); err != nil {
		return err
	}
	if c.replicas.Isolated() {
		return errIsolated
	}
	revision, err := c.cluster.Unregister(ctx, id)
	if err != nil {
		return err
	}
	c.logger.Info("removed a broker from the cluster", "broker", id)
	return c.replicas.Await(ctx, revision)
}
