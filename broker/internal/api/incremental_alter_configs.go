// IncrementalAlterConfigs, versions 0 and 1.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/config"
)

func (c *call) incrementalAlterConfigs(ctx context.Context, req *kmsg.IncrementalAlterConfigsRequest, resp *kmsg.IncrementalAlterConfigsResponse) {
	ctx, progress, cancel := untilStalled(ctx)
	defer cancel()
	key := func(r kmsg.IncrementalAlterConfigsRequestResource) resource {
		return resource{r.ResourceType, r.ResourceName}
	}
	for in, repeated := range distinct(req.Resources, key) {
		err := errRepeatedResource
		if !repeated {
			err = c.alter(ctx, key(in), increment(in.Configs), req.ValidateOnly)
			progress()
		}
		out := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: in.ResourceType, ResourceName: in.ResourceName}
		out.ErrorCode, out.ErrorMessage = c.explain(err)
		resp.Resources = append(resp.Resources, out)
	}
}

func increment(configs []kmsg.IncrementalAlterConfigsRequestResourceConfig) wish {
	changes := make([]config.Change, len(configs))
	for i, setting := range configs {
		changes[i] = config.Change{Name: setting.Name, Op: setting.Op, Value: setting.Value}
	}
	return func(r rules) edit {
		return func(old map[string]string) (map[string]string, error) { return r.alter(old, changes) }
	}
}
