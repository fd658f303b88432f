// Firn's private status request, version 0.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/status"
	"github.com/firn/firn/protocol"
)

// reportedBytes is about what a partition takes in the answer.
const reportedBytes = 512

var statusAPI = protocol.API{
	Key:      status.Key,
	Max:      status.MaxVersion,
	MaxFrame: 256 << 10,
	New:      func() kmsg.Request { return new(status.Request) },
}

func (c *call) status(_ context.Context, req *status.Request, resp *status.Response) {
	// The report is whole or refused: a broker is drained and removed on what it leaves
	// out. DescribeLogDirs names every topic for the same ACL.
	if !c.isBroker() && c.denies(acl.Describe, acl.Cluster, &resp.ErrorCode) {
		return
	}
	im := c.cluster.Image()
	topics := im.Topics()
	if len(req.Topics) > 0 {
		topics = nil
	}
	for name := range distinct(req.Topics, func(name string) string { return name }) {
		if t := im.Topic(name); t != nil {
			topics = append(topics, t)
		}
	}
	// A partition is listed for the cluster, and again if this broker has it.
	if c.hold(2 * reportedBytes * described(im, topics, nil)) {
		resp.Report = c.report(req.Topics)
	}
}
