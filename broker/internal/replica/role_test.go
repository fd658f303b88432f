package replica

import (
	"testing"

	"github.com/firn/firn/broker/internal/meta"
)

type wakeFunc func()

func (f *wakeFunc) Wake() { (*f)() }

func TestAPendingJoinOutlivesIsolation(t *testing.T) {
	n := newNode(t)
	p := n.create("orders", []int32{1, 2})
	n.elect(n.self, n.self)
	_, _, err := n.fetch(p, 1, anyEpoch, 0)
	n.is(err, nil)
	c := p.propose() // commit() now resends it until etcd answers
	n.is(n.apply(n.Image(), meta.NoLeader), nil)
	n.catchUp()
	a := must(p.Append(oneRecord(), acksAll))
	if _, mayCommit := n.Image().ChangeISR(n.process, *c); !mayCommit || !a.Pending {
		t.Fatalf("the empty broker 2 may yet join (%v), and an append got %+v", mayCommit, a)
	}
}

func TestAConsumerOfAFollowerIsWokenWhenThatLeavesTheISR(t *testing.T) {
	n := newNode(t)
	n.cfg.Settings.Replication.RackAware = true
	p, other := n.create("orders", []int32{2, 1}), n.Image().Broker(2).Member()
	read := Read{Reader: Reader{Rack: "a"}, CurrentEpoch: anyEpoch, LastFetchedEpoch: anyEpoch}
	woken := false
	w := wakeFunc(func() { woken = true })
	p.Watch(&w, read.Reader)
	defer p.Unwatch(&w)
	before := must(p.Read(read))
	tr := n.Image().Topic("orders").Transition(0)
	tr.ISR = []meta.Member{other}
	n.etcd.Transit(tr)
	n.catchUp()
	if after := must(p.Read(read)); before.Elsewhere != nil || after.Elsewhere == nil || !woken {
		t.Fatalf("%+v became %+v, and woken is %v", before, after, woken)
	}
}

func TestTheLastWakeSeesTheNewRole(t *testing.T) {
	n := newNode(t)
	p := n.create("orders", []int32{1, 2})
	led := true
	w := wakeFunc(func() { led = p.role.Load().leads() })
	p.Watch(&w, Reader{})
	defer p.Unwatch(&w)
	n.is(n.apply(n.Image(), meta.NoLeader), nil)
	if led {
		t.Fatal("a fetch that reads at the last wake still finds a leader, and is not woken again")
	}
}
