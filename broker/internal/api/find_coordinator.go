// FindCoordinator, versions 0 to 6.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

// The kinds of coordinator that a client can ask for.
const (
	groupCoordinator       = 0
	transactionCoordinator = 1
	shareCoordinator       = 2 // from version 6
)

// findCoordinator finds none. The request is listed all the same, because
// librdkafka takes it as the sign that a broker can read lz4.
func (c *call) findCoordinator(_ context.Context, req *kmsg.FindCoordinatorRequest, resp *kmsg.FindCoordinatorResponse) {
	code, text := c.explain(noCoordinator(req))
	c.noCoordinatorLog.Do(func() {
		c.logger.Warn("a client waits for a consumer group or a transaction, and this broker has neither", "client", c.header.ClientID)
	})
	// Versions before 4 ask for one key, and are answered at the top level.
	resp.NodeID, resp.Port, resp.ErrorCode, resp.ErrorMessage = meta.NoBroker, -1, code, text
	for _, key := range req.CoordinatorKeys {
		resp.Coordinators = append(resp.Coordinators, kmsg.FindCoordinatorResponseCoordinator{
			Key: key, NodeID: meta.NoBroker, Port: -1, ErrorCode: code, ErrorMessage: text,
		})
	}
}

func noCoordinator(req *kmsg.FindCoordinatorRequest) error {
	switch kind := req.CoordinatorType; {
	case kind == groupCoordinator, kind == shareCoordinator && req.Version >= 6:
		return meta.Refuse(kerr.CoordinatorNotAvailable, "this broker has no group coordinator")
	case kind == transactionCoordinator:
		return meta.Refuse(kerr.CoordinatorNotAvailable, "this broker has no transaction coordinator")
	default:
		return meta.Refuse(kerr.InvalidRequest, "there is no coordinator type %d", kind)
	}
}
