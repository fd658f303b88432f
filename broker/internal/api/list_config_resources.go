// ListConfigResources, versions 0 and 1.

package api

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
)

// listedKinds are the types of resource that a client may ask for. Firn has no
// loggers and no client metrics, which are all that version 0 lists.
var listedKinds = []kmsg.ConfigResourceType{
	kmsg.ConfigResourceTypeGroupConfig, kmsg.ConfigResourceTypeClientMetrics, kmsg.ConfigResourceTypeBrokerLogger,
	kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeTopic,
}

func (c *call) listConfigResources(ctx context.Context, req *kmsg.ListConfigResourcesRequest, resp *kmsg.ListConfigResourcesResponse) {
	if c.denies(acl.DescribeConfigs, acl.Cluster, &resp.ErrorCode) || req.Version == 0 {
		return
	}
	if slices.ContainsFunc(req.ResourceTypes, func(kind int8) bool { return !slices.Contains(listedKinds, kmsg.ConfigResourceType(kind)) }) {
		resp.ErrorCode = kerr.UnsupportedVersion.Code
		return
	}
	add := func(kind kmsg.ConfigResourceType, name string) {
		resp.ConfigResources = append(resp.ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
	}
	wanted := func(kind kmsg.ConfigResourceType) bool {
		return len(req.ResourceTypes) == 0 || slices.Contains(req.ResourceTypes, int8(kind))
	}
	im := c.recentImage(ctx)
	if wanted(kmsg.ConfigResourceTypeGroupConfig) {
		for _, id := range im.ConfiguredGroups() {
			add(kmsg.ConfigResourceTypeGroupConfig, id)
		}
	}
	if wanted(kmsg.ConfigResourceTypeBroker) {
		for _, b := range im.Brokers() {
			add(kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(b.ID)))
		}
	}
	if wanted(kmsg.ConfigResourceTypeTopic) {
		for _, t := range im.Topics() {
			add(kmsg.ConfigResourceTypeTopic, t.Name)
		}
	}
}
