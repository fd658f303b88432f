// DescribeCluster, versions 0 to 2.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

// The kinds of endpoint that a client can ask for.
const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

func (c *call) describeCluster(_ context.Context, req *kmsg.DescribeClusterRequest, resp *kmsg.DescribeClusterResponse) {
	if err := checkEndpointType(req.EndpointType); err != nil {
		resp.ErrorCode, resp.ErrorMessage = c.explain(err)
		return
	}
	v := c.view(c.replicas.Image(), c.listener)
	resp.ClusterID, resp.ControllerID = v.image.Cluster.ID, v.controller()
	for _, b := range v.image.Brokers() {
		if at, ok := b.Endpoints[c.listener]; ok && (v.up(b.ID) || req.IncludeFencedBrokers) {
			resp.Brokers = append(resp.Brokers, kmsg.DescribeClusterResponseBroker{
				NodeID: b.ID, Host: at.Host, Port: at.Port, Rack: rack(b), IsFenced: !v.up(b.ID),
			})
		}
	}
	if req.IncludeClusterAuthorizedOperations {
		resp.ClusterAuthorizedOperations = c.clusterOperations()
	}
}

func checkEndpointType(kind int8) error {
	switch kind {
	case brokerEndpoints:
		return nil
	case controllerEndpoints:
		return meta.Refuse(kerr.MismatchedEndpointType, "Firn has no controller endpoints; any broker takes admin requests")
	}
	return meta.Refuse(kerr.UnsupportedEndpointType, "there is no endpoint type %d", kind)
}
