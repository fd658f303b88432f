package backup

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/firn/firn/broker/internal/group"
	"github.com/firn/firn/broker/internal/meta"
)

// Groups is a broker's [group.Archive]. It also deletes the objects that later ones have
// replaced. It is safe for concurrent use.
type Groups struct {
	keeper   *Keeper
	objects  func(topic meta.TopicID) GroupObjects
	sequence atomic.Int64
	// latest is this broker's last save, and saved tells the sweep of each.
	latest atomic.Pointer[save]
	saved  chan struct{}
	reads  singleflight.Group
}

type save struct {
	topic meta.TopicID
	rank
}

// KeepGroups returns a Groups that works until the Keeper is closed.
func (k *Keeper) KeepGroups(objects func(topic meta.TopicID) GroupObjects) *Groups {
	g := &Groups{keeper: k, objects: objects, saved: make(chan struct{}, 1)}
	k.wg.Go(g.sweepLoop)
	return g
}

// Save implements [group.Archive].
func (g *Groups) Save(ctx context.Context, topic meta.TopicID, revision int64, copies map[int32]group.Copy) error {
	// A restore looks for the objects of the topic and the generation that the description shows.
	if err := g.keeper.AwaitTopic(ctx, topic); err != nil {
		return err
	}
	s := save{topic, rank{generation: g.generation(), revision: revision, sequence: g.sequence.Add(1)}}
	if err := putGroups(ctx, g.objects(topic), s.rank, copies); err != nil {
		return err
	}
	g.latest.Store(&s)
	select {
	case g.saved <- struct{}{}:
	default:
	}
	return nil
}

func (g *Groups) generation() int32 { return g.keeper.cluster.Image().Cluster.Generation }

// Restored implements [group.Archive]. Partitions that load together share the store's calls.
func (g *Groups) Restored(ctx context.Context, topic meta.TopicID, partition int32) (group.Copy, error) {
	objects, first := g.objects(topic), partition-partition%window
	copies, err, _ := g.reads.Do(fmt.Sprint(topic, first), func() (any, error) { return g.readRestored(ctx, objects, first) })
	if err != nil {
		return group.Copy{}, err
	}
	c, found := copies.(map[int32]group.Copy)[partition]
	if !found {
		return c, fmt.Errorf("%s lacks the object that the restore wrote: set remote.storage.url to the bucket that the cluster was restored from, "+
			"or delete the topic %s to go on without the offsets", objects.Key(""), group.Topic)
	}
	return c, nil
}

// readRestored returns what Restored would for the partitions of one window.
func (g *Groups) readRestored(ctx context.Context, objects GroupObjects, first int32) (map[int32]group.Copy, error) {
	listing, err := listGroups(ctx, objects)
	if err != nil {
		return nil, err
	}
	listing = listing.of(g.generation())
	var restored map[int32]group.Copy // One object holds the whole window.
	copies := map[int32]group.Copy{}
	for p := first; p < first+window; p++ {
		name, found := listing.newest(p)
		switch {
		case !found:
			continue
		case name.revision != restoredRevision:
			copies[p] = group.Copy{}
			continue
		case restored == nil:
			if restored, err = getGroups(ctx, objects, name); err != nil {
				return nil, err
			}
		}
		copies[p] = restored[p]
	}
	return copies, nil
}

// sweepLoop makes no call to the store but after a save.
func (g *Groups) sweepLoop() {
	k := g.keeper
	trouble := k.newTrouble("delete old copies of the groups' offsets")
	for {
		select {
		case <-g.saved:
		case <-k.ctx.Done():
			return
		}
		for pause := trouble.pause(g.sweep()); pause > 0 && k.sleep(pause); {
			pause = trouble.pause(g.sweep())
		}
	}
}

// sweep deletes the objects whose every copy has had a successor for the whole delay. That
// holds whoever finds it, so brokers need no agreement. Each still leaves alone what is
// later than its own last save.
func (g *Groups) sweep() error {
	k, latest := g.keeper, g.latest.Load()
	objects := g.objects(latest.topic)
	listing, err := listGroups(k.ctx, objects)
	if err != nil || !k.sleep(k.delay) {
		return err
	}
	listing = listing.of(latest.generation)
	_, err = objects.Delete(k.ctx, func(text string) bool {
		name, ok := parseGroupsName(text)
		return ok && name.rank.compare(latest.rank) < 0 && listing.supersedes(name)
	})
	return err
}
