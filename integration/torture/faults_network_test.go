//go:build linux

package torture

import (
	"slices"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/linkproxy"
)

// sides picks a broker, and those that it is cut off from: etcd, its peers, all of
// them, or one.
func (f *fault) sides() (victim []int32, others []int32) {
	n := f.victim()
	etcd, peers := []int32{harness.EtcdID}, f.peers(n)
	return []int32{n.ID}, pick(f.random, etcd, peers, slices.Concat(etcd, peers), []int32{pick(f.random, peers...)})
}

func (f *fault) peers(n *node) (ids []int32) {
	for _, b := range f.Others(n.Broker) {
		ids = append(ids, b.ID)
	}
	return ids
}

func (f *fault) wires(from, to []int32) (wires []*linkproxy.Link) {
	f.logf("nothing passes from %v to %v, where etcd is %d", from, to, harness.EtcdID)
	for _, source := range from {
		for _, sink := range to {
			wires = append(wires, f.Wire(source, sink))
		}
	}
	return wires
}

func (f *fault) cutOneWay() {
	from, to := f.sides()
	if f.random.IntN(2) == 0 {
		from, to = to, from
	}
	f.partitionAt(f.wires(from, to))
}

func (f *fault) cutBothWays() {
	victim, others := f.sides()
	f.partitionAt(slices.Concat(f.wires(victim, others), f.wires(others, victim)))
}

func (f *fault) partitionAt(wires []*linkproxy.Link) {
	defer f.cut(wires)()
	f.sleep(longest/4, longest)
	f.occurred(slices.ContainsFunc(wires, (*linkproxy.Link).Holds))
}

// strand precedes a broker's end, most times, by a silence towards some or all of
// its peers. On loopback it would otherwise hardly ever have records that they lack.
func (f *fault) strand(n *node) (heal func()) {
	if f.random.IntN(3) == 0 {
		return func() {}
	}
	peers := f.peers(n)
	heal = f.cut(f.wires([]int32{n.ID}, pick(f.random, peers, peers, []int32{pick(f.random, peers...)})))
	f.sleep(shortest, longest/2)
	return heal
}

func (f *fault) cut(wires []*linkproxy.Link) (heal func()) {
	for _, wire := range wires {
		f.cuts[wire]++
		wire.Cut()
	}
	return func() {
		for _, wire := range wires {
			if f.cuts[wire]--; f.cuts[wire] == 0 {
				wire.Heal()
			}
		}
	}
}

// downEtcd kills or freezes etcd's members one by one, so that an etcd of three
// first carries on without one.
func (f *fault) downEtcd() {
	f.claim("etcd")
	members, frozen := slices.Clone(f.Etcd.Members), f.random.IntN(2) == 0
	f.random.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	for i, m := range members {
		f.logf("%d of %d members down; frozen: %t", i+1, len(members), frozen)
		if frozen {
			m.Freeze()
			defer m.Thaw()
		} else {
			m.Kill()
		}
		if i == 0 && len(members) > 1 {
			f.sleep(shortest, longest/2)
		}
	}
	f.occurred(true)
	if f.last(); !frozen {
		f.Etcd.Start(f.t)
	}
}
