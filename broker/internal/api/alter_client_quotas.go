// AlterClientQuotas, versions 0 and 1.

package api

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/quota"
)

var errRepeatedEntity = meta.Refuse(kerr.InvalidRequest, "the request names this entity more than once")

func (c *call) alterClientQuotas(ctx context.Context, req *kmsg.AlterClientQuotasRequest, resp *kmsg.AlterClientQuotasResponse) {
	refused := c.client.Check(acl.AlterConfigs, acl.Cluster)
	var changes []meta.QuotaChange
	places := map[meta.Entity]int{} // in resp.Entries
	for in, repeated := range distinct(req.Entries, entityKey) {
		change, err := quotaChange(in)
		if repeated {
			err = errRepeatedEntity
		}
		if err = cmp.Or(refused, err); err == nil && !req.ValidateOnly {
			changes, places[change.Entity] = append(changes, change), len(resp.Entries)
		}
		var out kmsg.AlterClientQuotasResponseEntry
		for _, part := range in.Entity {
			out.Entity = append(out.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name})
		}
		out.ErrorCode, out.ErrorMessage = c.explain(err)
		resp.Entries = append(resp.Entries, out)
	}
	done, err := inBatches(ctx, c, changes, (*meta.Image).AlterQuotas)
	for _, change := range changes[done:] {
		out := &resp.Entries[places[change.Entity]]
		out.ErrorCode, out.ErrorMessage = c.explain(err)
	}
	if done > 0 {
		c.logger.Info("changed quotas", "entities", done, "by", c.principal)
	}
}

// namedEntity tells the entries of a request apart.
type namedEntity struct {
	meta.Entity
	invalid *kmsg.AlterClientQuotasRequestEntryEntity // so that each of those is answered
}

func entityKey(in kmsg.AlterClientQuotasRequestEntry) namedEntity {
	e, err := quotaEntity(in.Entity)
	if err != nil && len(in.Entity) > 0 {
		return namedEntity{invalid: &in.Entity[0]}
	}
	return namedEntity{Entity: e}
}

func quotaEntity(parts []kmsg.AlterClientQuotasRequestEntryEntity) (meta.Entity, error) {
	var e meta.Entity
	for _, part := range parts {
		name := &e.User
		if part.Type == clientEntity {
			name = &e.ClientID
		}
		switch {
		case part.Type != userEntity && part.Type != clientEntity:
			return e, meta.Refuse(kerr.InvalidRequest, "Firn's quotas are for the types %s and %s, not %q", userEntity, clientEntity, part.Type)
		case *name != meta.QuotaName{}:
			return e, meta.Refuse(kerr.InvalidRequest, "the entity has the type %s more than once", part.Type)
		case part.Name == nil:
			name.Default = true
		case *part.Name == "":
			return e, meta.Refuse(kerr.InvalidRequest, "the entity's %s must not be empty", part.Type)
		default:
			name.Name = *part.Name
		}
	}
	return e, e.Check()
}

func quotaChange(in kmsg.AlterClientQuotasRequestEntry) (meta.QuotaChange, error) {
	e, err := quotaEntity(in.Entity)
	change := meta.QuotaChange{Entity: e, Set: meta.Quota{}}
	for op, repeated := range distinct(in.Ops, func(op kmsg.AlterClientQuotasRequestEntryOp) string { return op.Key }) {
		switch {
		case err != nil:
			return change, err
		case repeated:
			err = meta.Refuse(kerr.InvalidRequest, "%s is given more than once", op.Key)
		case op.Remove:
			change.Remove = append(change.Remove, op.Key)
		default:
			change.Set[op.Key], err = op.Value, quota.Check(op.Key, op.Value)
		}
	}
	return change, err
}
