// DescribeConfigs, versions 0 to 4.

package api

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
)

// entryBytes is about what a setting takes in the answer.
const entryBytes = 256

// A resource is what a request for settings is about.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

var errUnnamedGroup = meta.Refuse(kerr.InvalidRequest, "name a group: the defaults of all groups are broker settings")

func (r resource) unsupported() error {
	return meta.Refuse(kerr.InvalidRequest, "Firn has settings for topics, brokers and groups, not for resource type %d (%s)", r.kind, r.kind)
}

// guard returns the resource whose ACLs cover r's settings.
func (r resource) guard() acl.Resource {
	switch r.kind {
	case kmsg.ConfigResourceTypeTopic:
		return acl.Topic(r.name)
	case kmsg.ConfigResourceTypeGroupConfig:
		return acl.Group(r.name)
	default:
		return acl.Cluster
	}
}

// describeConfigs answers once for each resource. A few bytes ask for a hundred
// settings, so repeats could blow a small request up to gigabytes.
func (c *call) describeConfigs(ctx context.Context, req *kmsg.DescribeConfigsRequest, resp *kmsg.DescribeConfigsResponse) {
	key := func(r kmsg.DescribeConfigsRequestResource) resource { return resource{r.ResourceType, r.ResourceName} }
	names, all := make(map[resource][]string), make(map[resource]bool)
	for _, in := range req.Resources {
		r := key(in)
		names[r], all[r] = append(names[r], in.ConfigNames...), all[r] || len(in.ConfigNames) == 0
	}
	im := c.recentImage(ctx)
	for in := range distinct(req.Resources, key) {
		r := key(in)
		entries, err := c.configEntries(im, r)
		out := kmsg.DescribeConfigsResponseResource{ResourceType: r.kind, ResourceName: r.name}
		out.ErrorCode, out.ErrorMessage = c.explain(err)
		for _, e := range entries {
			if all[r] || slices.Contains(names[r], e.Name) {
				out.Configs = append(out.Configs, describeEntry(req, r, e))
			}
		}
		resp.Resources = append(resp.Resources, out)
		if !c.hold(entryBytes * len(out.Configs)) {
			return
		}
	}
}

func (c *call) configEntries(im *meta.Image, r resource) ([]config.Entry, error) {
	if err := c.client.Check(acl.DescribeConfigs, r.guard()); err != nil {
		return nil, err
	}
	switch r.kind {
	case kmsg.ConfigResourceTypeTopic:
		t, err := findLegalTopic(im, r.name)
		if err != nil {
			return nil, err
		}
		return c.settings.At(im).DescribeTopic(t.Config), nil
	case kmsg.ConfigResourceTypeBroker:
		id, err := c.brokerNamed(r.name)
		if err != nil {
			return nil, err
		}
		if id == meta.NoBroker {
			return config.DescribeCluster(im.BrokerConfig(id)), nil
		}
		return c.settings.At(im).DescribeBroker(), nil
	case kmsg.ConfigResourceTypeGroupConfig:
		if r.name == "" {
			return nil, errUnnamedGroup
		}
		return c.settings.At(im).DescribeGroup(im.GroupConfig(r.name)), nil
	default:
		return nil, r.unsupported()
	}
}

// brokerNamed resolves a resource's name to this broker's id, or to NoBroker for
// the empty name, which stands for the defaults of all brokers.
func (c *call) brokerNamed(name string) (int32, error) {
	switch name {
	case "":
		return meta.NoBroker, nil
	case strconv.Itoa(int(c.settings.NodeID)):
		return c.settings.NodeID, nil
	default:
		return 0, meta.Refuse(kerr.InvalidRequest, "this is broker %d; only broker %q takes requests for its settings", c.settings.NodeID, name)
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
