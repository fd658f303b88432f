// Firn's private status request, version 0.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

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
	resp.Report = c.report(req.Topics)
	c.hold(reportedBytes * (len(resp.Report.Partitions) + len(resp.Report.Cluster.Partitions)))
}
