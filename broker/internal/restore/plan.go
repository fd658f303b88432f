package restore

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/firn/firn/broker/internal/backup"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/words"
	"github.com/firn/firn/tier"
)

// mostFaultsNamed keeps a refusal readable when a whole bucket is damaged.
const mostFaultsNamed = 10

// transactionsTopic is of no use without its records, and is made anew when it is needed.
const transactionsTopic = "__transaction_state"

// Plan is what a restore puts into etcd, as plain values.
type Plan struct {
	Cluster meta.Cluster // in its new generation
	meta.Restore
	meta.Contents

	description backup.Description // of Contents
	// logs has what the bucket holds of each partition that can be tiered, in the order of
	// Topics, and surveyed has those partitions.
	logs     []tier.ArchivedLog
	surveyed []*meta.RestoredPartition
	groups   Groups
}

// newPlan returns the plan of a description, in which every partition is still empty.
func newPlan(claim meta.Claim, d backup.Description, kept []int32) (*Plan, error) {
	if len(kept) == 0 {
		if d.Revision == 0 {
			return nil, fmt.Errorf("the bucket has no description of cluster %s, so there is nothing to restore. If it is a copy, finish copying it", d.ClusterID)
		}
		d.Topics = slices.DeleteFunc(slices.Clone(d.Topics), func(t backup.Topic) bool { return t.Name == transactionsTopic })
	}
	// Kept disks are held against what the catalog was, however often it has been restored since.
	d.CopyOf = cmp.Or(d.CopyOf, meta.Era{Generation: d.Generation, Revision: d.Revision})
	p := &Plan{
		Cluster: claim.Cluster, description: d,
		Restore: meta.Restore{Kept: kept, DescribedGeneration: d.CopyOf.Generation, DescribedRevision: d.CopyOf.Revision},
	}
	err := p.takeDescription()
	if err == nil {
		_, err = claim.Fill(p.Contents)
	}
	if err != nil {
		return nil, fmt.Errorf("the description of cluster %s cannot be restored: %w", d.ClusterID, err)
	}
	return p, nil
}

func (p *Plan) takeDescription() error {
	brokers := map[int32]bool{}
	for _, t := range p.description.Topics {
		partitions := make([]meta.RestoredPartition, len(t.Replicas))
		for i, replicas := range t.Replicas {
			partitions[i].Former = replicas
			for _, id := range replicas {
				brokers[id] = true
			}
		}
		p.Topics = append(p.Topics, meta.RestoredTopic{ID: t.ID, Name: t.Name, Config: t.Config, Partitions: partitions})
	}
	for _, id := range p.Kept {
		brokers[id] = true
	}
	p.Brokers = slices.Sorted(maps.Keys(brokers))
	for _, t := range p.description.Tombstones {
		p.Tombstones = append(p.Tombstones, meta.Tombstone{ID: t.ID, Name: t.Name})
	}
	p.Defaults, p.Quotas = p.description.Defaults, map[meta.Entity]meta.Quota{}
	for _, q := range p.description.Quotas {
		p.Quotas[meta.Entity{User: q.User, ClientID: q.ClientID}] = q.Limits
	}
	for _, text := range p.description.ACLs {
		a, err := text.ACL()
		if err != nil {
			return err
		}
		p.ACLs = append(p.ACLs, a)
	}
	return nil
}

// survey finds where the bucket has each partition end, and fits the groups' offsets to that.
func (p *Plan) survey(ctx context.Context, o Options) (err error) {
	var ids []tier.ID
	for i, t := range p.Topics {
		if meta.Internal(t.Name) {
			continue
		}
		ids = append(ids, p.description.Topics[i].Logs()...)
		for index := range t.Partitions {
			p.surveyed = append(p.surveyed, &t.Partitions[index])
		}
	}
	if p.logs, err = o.From.Reader.Survey(ctx, ids); err != nil {
		return err
	}
	var faults []string
	for i, l := range p.logs {
		p.surveyed[i].Pointer, p.surveyed[i].LogStart = meta.Pointer(l.Pointer), l.Start
		if l.Damage != nil {
			faults = append(faults, fmt.Sprintf("%s: %v", l.ID, l.Damage))
		}
	}
	if p.groups, err = planGroups(ctx, o.From.Store, p.description.Generation, p); err != nil {
		return err
	}
	if len(p.Kept) == 0 { // Otherwise the disks have the offsets.
		faults = append(faults, p.groups.Damage...)
	}
	if len(faults) > 0 && !o.AllowDamage {
		return fmt.Errorf("the bucket is damaged in %s. Put sound copies of these objects back, or pass --allow-damage to restore what is left: "+
			"the brokers then delete what it leaves out\n%s", words.Count(len(faults), "place"), strings.Join(faults[:min(len(faults), mostFaultsNamed)], "\n"))
	}
	return nil
}

// inherit has the bucket show the plan as the new generation's, before any broker serves it.
// The description comes last, as it tells a later restore which generation's offsets to take.
//
// Kept disks may know better than the bucket, so then the brokers write the first manifests
// and the first description.
func (p *Plan) inherit(ctx context.Context, heir tier.Heir, claim meta.Claim) error {
	if len(p.Kept) > 0 {
		return p.groups.store(ctx, claim.Attempt)
	}
	pointers, err := heir.Inherit(ctx, p.logs, claim.Epoch())
	if err != nil {
		return err
	}
	for i, pointer := range pointers {
		p.surveyed[i].Pointer = meta.Pointer(pointer)
	}
	if err := p.groups.store(ctx, claim.Attempt); err != nil {
		return err
	}
	// Each attempt has written to etcd, so this revision is below any that a broker will describe.
	d := p.description
	d.Generation, d.Revision = p.Cluster.Generation, int64(claim.Attempt)
	body, err := d.Encode()
	if err != nil {
		return err
	}
	return heir.Archive().Describe(ctx, d.Revision, body)
}
