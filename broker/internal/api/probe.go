// Firn's private request between brokers, version 0.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/peer"
	"github.com/firn/firn/protocol"
)

var probeAPI = protocol.API{
	Key:      peer.ProbeKey,
	MaxFrame: 4 << 20,
	New:      func() kmsg.Request { return new(peer.ProbeRequest) },
}

func (c *call) probe(_ context.Context, req *peer.ProbeRequest, resp *peer.ProbeResponse) {
	if !c.denies(acl.ClusterAction, acl.Cluster, &resp.Sight.ErrorCode) {
		resp.Sight = c.replicas.Sight(req.Topics)
	}
}
