//go:build linux

package torture

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/firn/firn/integration/internal/storeproxy"
)

// A trouble is a fault of the store, and the calls that it can befall.
type trouble struct {
	name  string
	fault storeproxy.Fault
	calls storeproxy.Match // nil for all
}

func (f *fault) refuseCalls() {
	f.troubleStore(
		trouble{name: "get 500", fault: storeproxy.Fault{Refuse: storeproxy.InternalError}},
		trouble{name: "get 503", fault: storeproxy.Fault{Refuse: storeproxy.SlowDown}},
		trouble{name: "get 403", fault: storeproxy.Fault{Refuse: storeproxy.AccessDenied}},
		trouble{name: "lose their answer", fault: storeproxy.Fault{LoseAnswer: true}},
	)
}

func (f *fault) stallCalls() {
	f.troubleStore(
		trouble{name: "wait for the fault's end", fault: storeproxy.Fault{Hold: true}},
		trouble{name: "hang", fault: storeproxy.Fault{Hang: true}},
		trouble{name: "take a second", fault: storeproxy.Fault{Delay: time.Second}},
	)
}

func (f *fault) shortenBodies() {
	f.troubleStore(trouble{"get half an answer", storeproxy.Fault{ShortBody: true}, storeproxy.Ops(storeproxy.Get, storeproxy.List)})
}

func (f *fault) spoilBodies() {
	f.troubleStore(trouble{"have a bit flipped", storeproxy.Fault{SpoilBody: true, SpoilSent: true}, storeproxy.Ops(storeproxy.Get, storeproxy.Put)})
}

// troubleStore has one of the troubles befall some or all of the calls of one broker, or of all.
func (f *fault) troubleStore(among ...trouble) {
	t, share := pick(f.random, among...), pick(f.random, 0.3, 1)
	victims := pick(f.random, f.nodes, []*node{f.victim()})
	f.logf("%.0f%% of the calls of %v %s", 100*share, victims, t.name)
	var rules []*storeproxy.Rule
	for _, n := range victims {
		luck := rand.New(rand.NewPCG(f.random.Uint64(), 0))
		rules = append(rules, n.store.Inject(t.fault, t.calls, func(storeproxy.Request) bool { return luck.Float64() < share }))
	}
	f.sleep(longest/4, longest)
	for _, rule := range rules {
		rule.Lift()
	}
	f.occurred(slices.ContainsFunc(rules, func(rule *storeproxy.Rule) bool { return rule.Hits() > 0 }))
}
