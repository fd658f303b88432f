// DescribeConfigs, versions 0 to 4.

package api

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
)

// A resource is what a request for settings is about.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

func (r resource) unsupported() error {
	return meta.Refuse(kerr.InvalidRequest, "Firn has settings for topics and brokers, not for resource type %d (%s)", r.kind, r.kind)
}

// describeConfigs answers once for each resource. A few bytes ask for a hundred
// settings, so repeats could blow a small request up to gigabytes.
func (c *call) describeConfigs(_ context.Context, req *kmsg.DescribeConfigsRequest, resp *kmsg.DescribeConfigsResponse) {
	key := func(r kmsg.DescribeConfigsRequestResource) resource { return resource{r.ResourceType, r.ResourceName} }
	names, all := make(map[resource][]string), make(map[resource]bool)
	for _, in := range req.Resources {
		r := key(in)
		names[r], all[r] = append(names[r], in.ConfigNames...), all[r] || len(in.ConfigNames) == 0
	}
	for in := range distinct(req.Resources, key) {
		r := key(in)
		entries, err := c.configEntries(r)
		out := kmsg.DescribeConfigsResponseResource{ResourceType: r.kind, ResourceName: r.name}
		out.ErrorCode, out.ErrorMessage = c.explain(err)
		for _, e := range entries {
			if all[r] || slices.Contains(names[r], e.Name) {
				out.Configs = append(out.Configs, describeEntry(req, r, e))
			}
		}
		resp.Resources = append(resp.Resources, out)
	}
}

func (c *call) configEntries(r resource) ([]config.Entry, error) {
	switch {
	case r.kind == kmsg.ConfigResourceTypeTopic:
		t, err := findLegalTopic(c.replicas.Image(), r.name)
		if err != nil {
			return nil, err
		}
		return c.settings.DescribeTopic(t.Config), nil
	case r.kind != kmsg.ConfigResourceTypeBroker:
		return nil, r.unsupported()
	case r.name == "":
		return nil, nil // the cluster-wide overrides, of which there are none
	case r.name != strconv.Itoa(int(c.settings.NodeID)):
		return nil, meta.Refuse(kerr.InvalidRequest, "this is broker %d; ask broker %q for its own settings", c.settings.NodeID, r.name)
	default:
		return c.settings.DescribeBroker(config.Live{}), nil
	}
}

func describeEntry(req *kmsg.DescribeConfigsRequest, r resource, e config.Entry) kmsg.DescribeConfigsResponseResourceConfig {
	out := kmsg.DescribeConfigsResponseResourceConfig{
		Name: e.Name, Value: e.Value, ReadOnly: e.ReadOnly, Source: e.Source, IsSensitive: e.Sensitive, ConfigType: e.Type,
	}
	// Version 0 has no source, and says only whether the resource itself sets a value.
	out.IsDefault = e.Source == kmsg.ConfigSourceDefaultConfig ||
		r.kind == kmsg.ConfigResourceTypeTopic && e.Source != kmsg.ConfigSourceDynamicTopicConfig
	if req.IncludeDocumentation {
		out.Documentation = &e.Doc
	}
	if req.IncludeSynonyms {
		for _, s := range e.Synonyms {
			out.ConfigSynonyms = append(out.ConfigSynonyms, kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
				Name: s.Name, Value: s.Value, Source: s.Source,
			})
		}
	}
	return out
}
