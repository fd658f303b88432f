package backup

import (
	"cmp"
	"maps"
	"time"

	"github.com/firn/firn/broker/internal/meta"
)

// vigil is for how many delays a deleted topic is watched. A leader that is frozen or
// cut off uploads until it hears of the deletion.
const vigil = 16

// purge is the emptying of one deleted topic. None of it is stored: a new
// controller begins again, which only makes the wait longer.
type purge struct {
	due     time.Time
	watched int // in delays, from the first pass that succeeded until due
	trouble trouble
}

func (k *Keeper) purgeLoop() {
	purges := map[meta.TopicID]*purge{}
	for k.ctx.Err() == nil {
		changed := k.cluster.Changed()
		var timer <-chan time.Time
		if im := k.cluster.Image(); k.cluster.Controls(im) && len(im.Tombstones()) > 0 {
			timer = time.After(time.Until(k.purgeDue(im, purges)))
		} else {
			clear(purges)
		}
		select {
		case <-changed:
		case <-timer:
		case <-k.ctx.Done():
		}
	}
}

// purgeDue makes each pass that is due, and returns the time of the next.
func (k *Keeper) purgeDue(im *meta.Image, purges map[meta.TopicID]*purge) (next time.Time) {
	maps.DeleteFunc(purges, func(id meta.TopicID, _ *purge) bool { return !im.Deleted(id) })
	for _, t := range im.Tombstones() {
		p := purges[t.ID]
		if p == nil {
			p = &purge{trouble: k.newTrouble("delete the objects of deleted topic " + t.Name)}
			purges[t.ID] = p
		}
		if !time.Now().Before(p.due) {
			wait, err := k.pass(t, p)
			p.due = time.Now().Add(cmp.Or(p.trouble.pause(err), wait))
		}
		if next.IsZero() || p.due.Before(next) {
			next = p.due
		}
	}
	return next
}

// pass deletes what the topic has in the bucket, and returns how long to wait for the
// next. The first comes at once, for a full disk needs the space, and others 1, 4 and
// 16 delays later. The tombstone stays until one from then on finds nothing.
func (k *Keeper) pass(t meta.Tombstone, p *purge) (wait time.Duration, err error) {
	// Otherwise a restore would bring the topic back with part of its records.
	if err := k.await(k.ctx, t.Revision); err != nil {
		return 0, err
	}
	found, err := k.archive.PurgeTopic(k.ctx, t.Name, t.ID)
	switch {
	case err != nil:
		return 0, err
	case p.watched < vigil:
		delays := max(1, 3*p.watched)
		p.watched += delays
		return time.Duration(delays) * k.delay, nil
	case found == 0:
		_, err = k.cluster.RemoveTombstone(k.ctx, t.ID)
	}
	return k.delay, err
}
