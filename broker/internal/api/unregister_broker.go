// UnregisterBroker, version 0.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *call) unregisterBroker(ctx context.Context, req *kmsg.UnregisterBrokerRequest, resp *kmsg.UnregisterBrokerResponse) {
	ctx, cancel := context.WithTimeout(ctx, untimed)
	defer cancel()
	revision, err := c.cluster.Unregister(ctx, req.BrokerID)
	if err == nil {
		c.logger.Info("removed a broker from the cluster", "broker", req.BrokerID)
		err = c.replicas.Await(ctx, revision)
	}
	resp.ErrorCode, resp.ErrorMessage = c.explain(err)
}
