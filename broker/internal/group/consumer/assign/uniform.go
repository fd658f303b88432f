package assign

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// maxPasses bounds the time spent on subscriptions that overlap in long chains, along
// which a surplus may travel only one link a pass. Equal subscriptions need one pass.
const maxPasses = 64

// Uniform evens out the number of partitions that members have, until none could go
// to a subscriber that has two fewer than its owner. It moves no partition for another
// reason, and among equal subscriptions as few as can be.
func Uniform(members []Member) [][]Partition {
	loads := make([]int, len(members))
	pools := newPools(members, loads)
	for _, p := range pools {
		p.deal()
	}
	for pass, moved := 0, true; moved && pass < maxPasses; pass++ {
		moved = false
		for _, p := range pools {
			moved = p.level() || moved
		}
	}
	shares := make([][]Partition, len(members))
	for _, p := range pools {
		for place, held := range p.held {
			shares[p.members[place]] = append(shares[p.members[place]], held...)
		}
	}
	for _, share := range shares {
		slices.SortFunc(share, Compare)
	}
	return shares
}

// A pool is the partitions of the topics that have the same subscribers, among whom
// any one is as good as another.
type pool struct {
	members []int
	loads   []int               // by member; its partitions in all pools, which share this
	held    map[int][]Partition // by place in members; the last is given up first
	orphans []Partition
}

// newPools leaves with each member what it may keep. The pools with the fewest
// subscribers come first, since they have the least choice.
func newPools(members []Member, loads []int) []*pool {
	previous := map[Partition]int{}
	for i, m := range members {
		for _, p := range m.Previous {
			previous[p] = i
		}
	}
	var pools []*pool
	var key []byte
	byMembers := map[string]*pool{}
	places := make([]int, len(members)) // right only for the subscribers of the topic at hand
	for _, a := range audiences(members) {
		key = key[:0]
		for place, i := range a.members {
			key, places[i] = binary.AppendUvarint(key, uint64(i)), place
		}
		p := byMembers[string(key)]
		if p == nil {
			p = &pool{members: a.members, loads: loads, held: map[int][]Partition{}}
			byMembers[string(key)], pools = p, append(pools, p)
		}
		for index := range a.Partitions {
			partition := Partition{a.ID, index}
			if i, ok := previous[partition]; ok && places[i] < len(p.members) && p.members[places[i]] == i {
				p.give(places[i], partition)
			} else {
				p.orphans = append(p.orphans, partition)
			}
		}
	}
	slices.SortStableFunc(pools, func(a, b *pool) int { return cmp.Compare(len(a.members), len(b.members)) })
	return pools
}

// deal gives each orphan to the member that has least.
func (p *pool) deal() {
	// So that a member gives up a little of each topic, and not one topic whole.
	for _, held := range p.held {
		slices.SortFunc(held, func(a, b Partition) int {
			return cmp.Or(cmp.Compare(a.Index, b.Index), bytes.Compare(a.Topic[:], b.Topic[:]))
		})
	}
	poorest := p.poorest()
	for _, partition := range p.orphans {
		p.give(poorest[0].place, partition)
		poorest.raiseFirst()
	}
}

// level moves partitions from the members that have most to those that have least.
// Neither queue learns of the other's changes: one who has given is never far enough
// behind to be given to, nor the other way round.
func (p *pool) level() (moved bool) {
	var richest queue
	for place := range p.held {
		richest = append(richest, entry{rank: -p.loads[p.members[place]], place: place})
	}
	richest.order()
	for poorest := p.poorest(); len(richest) > 0 && -richest[0].rank-poorest[0].rank > 1; moved = true {
		from := richest[0].place
		p.give(poorest[0].place, p.take(from))
		poorest.raiseFirst()
		if len(p.held[from]) > 0 {
			richest.raiseFirst()
		} else {
			richest.dropFirst()
		}
	}
	return moved
}

func (p *pool) poorest() queue {
	q := make(queue, len(p.members))
	for place, i := range p.members {
		q[place] = entry{rank: p.loads[i], place: place}
	}
	q.order()
	return q
}

func (p *pool) give(place int, partition Partition) {
	p.held[place] = append(p.held[place], partition)
	p.loads[p.members[place]]++
}

func (p *pool) take(place int) Partition {
	held := p.held[place]
	if p.held[place] = held[:len(held)-1]; len(held) == 1 {
		delete(p.held, place)
	}
	p.loads[p.members[place]]--
	return held[len(held)-1]
}
