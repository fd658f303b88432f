package backup

import (
	"maps"
	"time"

	"github.com/firn/firn/broker/internal/meta"
)

// purge is the emptying of one deleted topic. None of it is stored: a new
// controller begins again, which only makes the wait longer.
type purge struct {
	due     time.Time
	emptied bool // a pass has succeeded, and due is a whole delay after it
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
			wait := k.delay
			if pause := p.trouble.pause(k.pass(t, p)); pause > 0 {
				wait = pause
			}
			p.due = time.Now().Add(wait)
		}
		if next.IsZero() || p.due.Before(next) {
			next = p.due
		}
	}
	return next
}

// pass deletes what the topic has in the bucket. The first comes at once, for a
// full disk needs the space. An upload in flight can still land after it, so the
// tombstone stays until a pass finds nothing a whole delay after the one before.
func (k *Keeper) pass(t meta.Tombstone, p *purge) error {
	// Otherwise a restore would bring the topic back with part of its records.
	if err := k.await(k.ctx, t.Revision); err != nil {
		return err
	}
	found, err := k.archive.PurgeTopic(k.ctx, t.Name, t.ID)
	if err != nil {
		return err
	}
	if p.emptied && found == 0 {
		_, err = k.cluster.RemoveTombstone(k.ctx, t.ID)
	}
	p.emptied = true
	return err
}
