package replica

import (
	"context"
	"slices"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// ClusterOf returns the cluster of im as the Engine of a broker joins it.
func ClusterOf(im *meta.Image, broker int32) tier.Cluster {
	c := tier.Cluster{ID: im.Cluster.ID, Generation: im.Cluster.Generation, Revision: RevisionOf(im)}
	switch {
	case slices.Contains(im.Awaited(), broker):
		c.Keeping = tier.Awaited
	case slices.Contains(im.Kept(), broker):
		c.Keeping = tier.Kept
	}
	return c
}

// TakeStock says what the Engine's directories hold, for a restore that awaits this broker.
// No log may be open.
func TakeStock(ctx context.Context, engine *tier.Engine, settings *config.Broker, im *meta.Image) (meta.Report, error) {
	restored := func(id tier.ID) (tier.State, bool) {
		if p := im.TopicByID(id.TopicID).Partition(id.Partition); p != nil {
			return tier.State{Start: p.LogStart, Pointer: tier.Pointer(p.Pointer)}, true
		}
		return tier.State{}, im.Deleted(id.TopicID)
	}
	stock, err := engine.Inventory(ctx, settings.Topic(nil).Log, restored)
	if err != nil {
		return meta.Report{}, err
	}
	r := meta.Report{Broker: settings.NodeID, Era: meta.Era{Generation: stock.Generation, Revision: stock.Topics}}
	for _, h := range stock.Logs {
		c := meta.Copy{
			Topic: h.ID.Topic, TopicID: h.ID.TopicID, Index: h.ID.Partition,
			Start: h.Start, Base: h.Base, End: h.End, LastEpoch: h.LastEpoch, NextEpoch: h.NextEpoch, Written: h.Written, Compacted: h.Compacted,
		}
		if state, _ := restored(h.ID); h.Pointer != state.Pointer {
			c.Pointer = new(meta.Pointer(h.Pointer))
		}
		r.Copies = append(r.Copies, c)
	}
	for _, h := range stock.Unheld {
		r.Copies = append(r.Copies, meta.Copy{
			Topic: h.ID.Topic, TopicID: h.ID.TopicID, Index: h.ID.Partition, Start: h.Start, Pointer: new(meta.Pointer(h.Pointer)), Unheld: true,
		})
	}
	return r, nil
}
