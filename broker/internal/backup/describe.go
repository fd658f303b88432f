package backup

import (
	"fmt"
	"time"

	"github.com/firn/firn/broker/internal/meta"
)

// describeInterval spaces the descriptions that nobody waits for, so that a
// burst of changes makes few objects.
const describeInterval = time.Second

func (k *Keeper) describeLoop() {
	trouble := k.newTrouble("write the cluster's description to the bucket")
	var rested time.Time
	for k.ctx.Err() == nil {
		changed := k.cluster.Changed()
		awaited, stale := k.due()
		if awaited || stale && !time.Now().Before(rested) {
			k.sleep(trouble.pause(k.record(k.describe())))
			rested = time.Now().Add(describeInterval)
			continue
		}
		var timer <-chan time.Time
		if stale {
			timer = time.After(time.Until(rested))
		}
		select {
		case <-changed:
		case <-k.asked:
		case <-timer:
		case <-k.ctx.Done():
		}
	}
}

// due reports whether someone waits for a newer description, and whether it
// falls to this broker to write one unasked.
func (k *Keeper) due() (awaited, stale bool) {
	im := k.cluster.Image()
	if im.Keeping() {
		return false, false // Another restore would take the topics that it lacks for deleted.
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.wanted > k.described, im.CatalogRevision > k.described && k.cluster.Controls(im)
}

// describe returns the revision of a description in the bucket that is as new
// as the mirror. It writes one unless another broker or process already has.
func (k *Keeper) describe() (int64, error) {
	found, err := k.archive.Described(k.ctx)
	if err != nil {
		return 0, err
	}
	im := k.cluster.Image()
	if found > im.CatalogRevision {
		if im, err = k.cluster.Sync(k.ctx); err != nil {
			return 0, err
		}
	}
	switch {
	case found > im.CatalogRevision:
		// To go on would let etcd's revision catch up, and hide that this happened.
		return 0, k.cluster.Fail(fmt.Errorf("the bucket describes revision %d and etcd's topics are at %d, so etcd was restored from a backup; "+
			"bring back its latest data before starting brokers again"+meta.KeepDisksAdvice, found, im.CatalogRevision))
	case found == im.CatalogRevision:
		return found, nil
	}
	body, err := encodeDescription(im)
	if err != nil {
		return 0, err
	}
	return im.CatalogRevision, k.archive.Describe(k.ctx, im.CatalogRevision, body)
}

// record tells the waiters how describe went, and passes its error on.
func (k *Keeper) record(revision int64, err error) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.fault = err
	if err == nil && revision > k.described {
		close(k.advanced)
		k.described, k.advanced = revision, make(chan struct{})
	}
	return err
}

// pruneLoop deletes the descriptions that have had a successor for the whole delay.
func (k *Keeper) pruneLoop() {
	trouble := k.newTrouble("delete old descriptions of the cluster")
	var pruned int64
	for k.ctx.Err() == nil {
		changed := k.cluster.Changed()
		described, advanced := k.progress()
		if described == pruned || !k.cluster.Controls(k.cluster.Image()) {
			select {
			case <-advanced:
			case <-changed:
			case <-k.ctx.Done():
			}
			continue
		}
		for wait := k.delay; pruned != described && k.sleep(wait); {
			err := k.archive.PruneDescriptions(k.ctx, described)
			if wait = trouble.pause(err); err == nil {
				pruned = described
			}
		}
	}
}
