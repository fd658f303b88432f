// DescribeClientQuotas, versions 0 and 1.

package api

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
)

// Kafka's types of entity. No quota here is for an address.
const (
	userEntity    = "user"
	clientEntity  = "client-id"
	addressEntity = "ip"
)

func (c *call) describeClientQuotas(ctx context.Context, req *kmsg.DescribeClientQuotasRequest, resp *kmsg.DescribeClientQuotasResponse) {
	var filter quotaFilter
	err := c.client.Check(acl.DescribeConfigs, acl.Cluster)
	if err == nil {
		filter, err = newQuotaFilter(req)
	}
	if resp.ErrorCode, resp.ErrorMessage = c.explain(err); err != nil {
		return
	}
	resp.Entries = []kmsg.DescribeClientQuotasResponseEntry{} // null goes with an error
	for e, limits := range c.recentImage(ctx).Quotas().All() {
		if !filter.matches(e) {
			continue
		}
		if !c.hold(describedBytes*len(limits) + len(e.User.Name) + len(e.ClientID.Name)) {
			return
		}
		out := kmsg.DescribeClientQuotasResponseEntry{Entity: slices.Concat(entityPart(userEntity, e.User), entityPart(clientEntity, e.ClientID))}
		for _, key := range slices.Sorted(maps.Keys(limits)) {
			out.Values = append(out.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: key, Value: limits[key]})
		}
		resp.Entries = append(resp.Entries, out)
	}
}

func entityPart(kind string, n meta.QuotaName) []kmsg.DescribeClientQuotasResponseEntryEntity {
	switch {
	case n.Default:
		return []kmsg.DescribeClientQuotasResponseEntryEntity{{Type: kind}}
	case n.Name != "":
		return []kmsg.DescribeClientQuotasResponseEntryEntity{{Type: kind, Name: &n.Name}}
	}
	return nil
}

// A quotaFilter selects the entities that have a matching part for each of its
// components and, if it is strict, no other part.
type quotaFilter struct {
	components map[string]kmsg.DescribeClientQuotasRequestComponent // by type of entity
	strict     bool
}

func newQuotaFilter(req *kmsg.DescribeClientQuotasRequest) (quotaFilter, error) {
	f := quotaFilter{components: map[string]kmsg.DescribeClientQuotasRequestComponent{}, strict: req.Strict}
	for _, in := range req.Components {
		_, repeated := f.components[in.EntityType]
		switch {
		case in.EntityType == "":
			return f, meta.Refuse(kerr.InvalidRequest, "a filter's type of entity must not be empty")
		case repeated:
			return f, meta.Refuse(kerr.InvalidRequest, "the filter has the type %s more than once", in.EntityType)
		case !slices.Contains([]string{userEntity, clientEntity, addressEntity}, in.EntityType):
			return f, meta.Refuse(kerr.UnsupportedVersion, "no entity has the type %q", in.EntityType)
		case in.MatchType < kmsg.QuotasMatchTypeExact || in.MatchType > kmsg.QuotasMatchTypeAny:
			return f, meta.Refuse(kerr.InvalidRequest, "the match type %d is unknown", in.MatchType)
		case (in.MatchType == kmsg.QuotasMatchTypeExact) != (in.Match != nil):
			return f, meta.Refuse(kerr.InvalidRequest, "an exact match takes a name, and no other does")
		}
		f.components[in.EntityType] = in
	}
	if _, found := f.components[addressEntity]; found && len(f.components) > 1 {
		return f, meta.Refuse(kerr.InvalidRequest, "a filter for %s cannot also be for %s or %s", addressEntity, userEntity, clientEntity)
	}
	return f, nil
}

func (f quotaFilter) matches(e meta.Entity) bool {
	return f.matchesPart(userEntity, e.User) && f.matchesPart(clientEntity, e.ClientID) && f.matchesPart(addressEntity, meta.QuotaName{})
}

func (f quotaFilter) matchesPart(kind string, n meta.QuotaName) bool {
	component, asked := f.components[kind]
	switch present := n != (meta.QuotaName{}); {
	case !asked:
		return !present || !f.strict
	case component.MatchType == kmsg.QuotasMatchTypeExact:
		return n.Name != "" && n.Name == *component.Match
	case component.MatchType == kmsg.QuotasMatchTypeDefault:
		return n.Default
	default:
		return present
	}
}
