package controller

import (
	"slices"

	"github.com/firn/firn/broker/internal/meta"
)

// planElections returns an election for each partition whose leader is gone,
// and for each that has none and can have one.
func planElections(im *meta.Image) []meta.Election {
	var elections []meta.Election
	for _, t := range im.Topics() {
		for i, p := range t.Partitions {
			if im.Live(p.Leader) {
				continue
			}
			if leader, isr := successor(im, p); leader != p.Leader {
				elections = append(elections, meta.Election{
					Topic: t, Partition: int32(i), Leader: leader, ISR: isr, Electable: p.Electable,
				})
			}
		}
	}
	return elections
}

// successor returns who leads p next, if anyone, and the ISR under it. The ISR
// of a partition without a leader is kept, as the record of who has its data.
func successor(im *meta.Image, p *meta.Partition) (meta.Member, []meta.Member) {
	for _, id := range p.Replicas {
		if b := im.Broker(id); b != nil && b.Live && slices.Contains(p.ISR, b.Member()) {
			return b.Member(), p.ISR
		}
	}
	// A new incarnation may have lost its tail. If no other broker was in sync,
	// though, there is no better log to wait for.
	if len(p.ISR) == 1 && len(p.Electable) == 0 {
		if b := im.Broker(p.ISR[0].ID); b != nil && b.Live {
			return b.Member(), []meta.Member{b.Member()}
		}
	}
	return meta.NoLeader, p.ISR
}
