package controller

import (
	"slices"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
)

// A Planner decides on one image, without I/O.
type Planner struct {
	im       *meta.Image
	defaults *config.Broker
	resolved map[*meta.Topic]*config.Topic
	// registered and active seat those brokers, once a restored partition has asked.
	registered, active *seating

	Leaderless bool // Repairs met a partition that stays without a leader
}

// NewPlanner returns the Planner of im, for a broker that started with defaults.
func NewPlanner(im *meta.Image, defaults *config.Broker) *Planner {
	return &Planner{im: im, defaults: defaults.At(im), resolved: map[*meta.Topic]*config.Topic{}}
}

func (pl *Planner) settings(t *meta.Topic) *config.Topic {
	if pl.resolved[t] == nil {
		pl.resolved[t] = new(pl.defaults.Topic(t.Config))
	}
	return pl.resolved[t]
}

func (pl *Planner) minISR(tr *meta.Transition) int { return tr.MinISR(pl.settings(tr.Topic).MinISR) }

// Repairs returns the transitions that the image calls for, those that change a
// leader first. settled is nil or an earlier image that called for none: while
// the brokers and their settings are the same, only what has changed since needs a look.
func (pl *Planner) Repairs(settled *meta.Image) []meta.Transition {
	if pl.im.Keeping() {
		return nil
	}
	if settled == nil || !slices.Equal(settled.Brokers(), pl.im.Brokers()) || pl.defaults.At(settled) != pl.defaults {
		settled = meta.Empty()
	}
	var urgent, rest []meta.Transition
	for _, t := range pl.im.Topics() {
		old := settled.TopicByID(t.ID)
		if old == t {
			continue
		}
		if old != nil && old.Revision != t.Revision {
			old = nil
		}
		for i, p := range t.Partitions {
			if p == old.Partition(int32(i)) || pl.sound(p) {
				continue
			}
			tr := t.Transition(int32(i))
			pl.settle(&tr)
			pl.regain(&tr)
			pl.Leaderless = pl.Leaderless || tr.Leader == meta.NoLeader
			if tr.Leader != p.Leader {
				urgent = append(urgent, tr)
			} else if tr.Changes() {
				rest = append(rest, tr)
			}
		}
	}
	return append(urgent, rest...)
}

// sound is a cheap test for a partition that Repairs would leave as it is.
func (pl *Planner) sound(p *meta.Partition) bool {
	return p.Leader != meta.NoLeader && p.Move == nil && p.Former == nil && !slices.ContainsFunc(p.ISR, pl.inactive)
}

func (pl *Planner) inactive(m meta.Member) bool { return !pl.im.Active(m) }

// settle takes tr as far as the image allows: it finds a leader, clears the ISR
// of those who are gone, and completes a reassignment.
func (pl *Planner) settle(tr *meta.Transition) {
	pl.elect(tr)
	if pl.complete(tr) {
		pl.elect(tr)
	}
}

// judgesAbsent reports whether tr may rest on a broker's having no lease.
func (pl *Planner) judgesAbsent(tr meta.Transition) bool {
	return slices.ContainsFunc(tr.Base().ISR, func(m meta.Member) bool {
		b := pl.im.Broker(m.ID)
		return b != nil && !b.Live
	})
}
