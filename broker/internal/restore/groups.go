package restore

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/firn/firn/broker/internal/backup"
	"github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
	"github.com/firn/firn/tier/store"
)

// Groups is the consumer groups' offsets, as a restore brings them back.
type Groups struct {
	Groups []Group `json:"groups"` // by id
	// Unsaved lists the partitions of the offsets topic of which the bucket has no copy.
	// Their groups, if there were any, begin with no offsets.
	Unsaved []int32 `json:"unsaved_partitions"`
	// Damage names the objects that were passed over for older ones, or for none.
	Damage []string `json:"damage"`

	objects    backup.GroupObjects // nil if the cluster had no offsets topic
	generation int32
	copies     map[int32]group.Copy
}

// Group is one group's part of that.
type Group struct {
	ID    string    `json:"id"`
	Saved time.Time `json:"saved"`
	// Offsets counts those that come back, and Dropped those whose partitions do not.
	Offsets int `json:"offsets"`
	Dropped int `json:"dropped"`
	// Clamped has those of Offsets that lay outside what is restored of their partitions.
	Clamped []Clamp `json:"clamped"`
}

// Clamp is an offset that a restore has moved to its partition's start or end.
type Clamp struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
}

// planGroups fits the offsets of the generation that wrote the description to the plan's
// partitions, and sets the plan's OffsetsTopic. It writes nothing.
func planGroups(ctx context.Context, bucket store.Store, described int32, plan *Plan) (Groups, error) {
	g := Groups{Groups: []Group{}, Unsaved: []int32{}, Damage: []string{}, generation: plan.Cluster.Generation, copies: map[int32]group.Copy{}}
	i := slices.IndexFunc(plan.Topics, func(t meta.RestoredTopic) bool { return t.Name == group.Topic })
	if i < 0 {
		return g, nil
	}
	offsets := plan.Topics[i]
	plan.OffsetsTopic = offsets.ID
	g.objects = tier.OpenGroupObjects(bucket, plan.Cluster.ID, plan.Cluster.Generation, offsets.ID)
	saved, err := backup.ReadGroups(ctx, g.objects, described)
	if err != nil {
		return Groups{}, fmt.Errorf("read the groups' offsets: %w", err)
	}
	for _, damage := range saved.Damage {
		g.Damage = append(g.Damage, damage.Error())
	}
	fit := newFitter(plan)
	for p := range int32(len(offsets.Partitions)) {
		if saved.Copies[p].Taken == 0 {
			g.Unsaved = append(g.Unsaved, p)
		}
		if g.copies[p], err = fit.copy(saved.Copies[p]); err != nil {
			return Groups{}, fmt.Errorf("read the groups' offsets of %s-%d: %w", group.Topic, p, err)
		}
	}
	g.Groups = fit.report()
	return g, nil
}

// store leaves the offsets where the new generation's coordinators look for them. It follows
// that generation's object, and precedes its first description.
func (g Groups) store(ctx context.Context, attempt int32) error {
	if g.objects == nil {
		return nil
	}
	if err := backup.RestoreGroups(ctx, g.objects, g.generation, attempt, g.copies); err != nil {
		return fmt.Errorf("write the groups' offsets: %w", err)
	}
	return nil
}

// A fitter fits offsets to the restored partitions, and keeps account of it.
type fitter struct {
	topics map[meta.TopicID][]meta.RestoredPartition
	// deferred is set if disks are kept. Only they know which partitions there are and where
	// those end, so the coordinators do the fitting.
	deferred bool
	groups   map[string]*Group
}

func newFitter(plan *Plan) *fitter {
	f := &fitter{topics: map[meta.TopicID][]meta.RestoredPartition{}, deferred: len(plan.Kept) > 0, groups: map[string]*Group{}}
	for _, t := range plan.Topics {
		f.topics[t.ID] = t.Partitions
	}
	return f
}

func (f *fitter) copy(saved group.Copy) (group.Copy, error) {
	var fitted group.Copier
	err := saved.Each(func(id string, o group.Offset) error {
		if f.groups[id] == nil {
			f.groups[id] = &Group{ID: id, Saved: time.UnixMilli(saved.Taken).UTC(), Clamped: []Clamp{}}
		}
		g := f.groups[id]
		within, ok := f.offset(o)
		if !ok {
			g.Dropped++
			return nil
		}
		if g.Offsets++; within.Offset != o.Offset {
			g.Clamped = append(g.Clamped, Clamp{Topic: o.Topic, Partition: o.Index, From: o.Offset, To: within.Offset})
		}
		fitted.Add(id, within)
		return nil
	})
	return fitted.Copy(saved.Taken), err
}

// offset goes by the topic's id, so a later topic of the same name begins with none.
func (f *fitter) offset(o group.Offset) (_ group.Offset, restored bool) {
	partitions := f.topics[o.TopicID]
	if f.deferred || o.Index < 0 || int(o.Index) >= len(partitions) {
		return o, f.deferred
	}
	p := partitions[o.Index]
	extent := group.Extent{Start: p.LogStart, End: p.LogStart, LastEpoch: -1}
	if p.Pointer.End > p.LogStart {
		extent.End, extent.LastEpoch = p.Pointer.End, p.Pointer.LastEpoch
	}
	return o.Within(extent), true
}

func (f *fitter) report() []Group {
	groups := make([]Group, 0, len(f.groups))
	for _, id := range slices.Sorted(maps.Keys(f.groups)) {
		g := f.groups[id]
		slices.SortFunc(g.Clamped, func(a, b Clamp) int {
			return cmp.Or(strings.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
		})
		groups = append(groups, *g)
	}
	return groups
}
