//go:build linux

package torture

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/linkproxy"
)

// A kind of fault strikes, lasts and is lifted, in one function.
type kind struct {
	name   string
	strike func(*fault)
}

func kinds() []kind {
	return []kind{
		{"kill -9", (*fault).kill},
		{"clean restart", (*fault).restart},
		{"freeze", (*fault).freeze},
		{"wiped disk", (*fault).wipe},
		{"lost unsynced writes", (*fault).cutPower},
		{"full disk", (*fault).fillDisk},
		{"one-way partition", (*fault).cutOneWay},
		{"two-way partition", (*fault).cutBothWays},
		{"etcd outage", (*fault).downEtcd},
		{"store errors", (*fault).refuseCalls},
		{"store stalls", (*fault).stallCalls},
		{"short bodies", (*fault).shortenBodies},
		{"corrupt bodies", (*fault).spoilBodies},
		{"reassignment", (*fault).reassign},
		{"leader move", (*fault).moveLeader},
		{"topic deletion", (*fault).deleteTopic},
	}
}

// A storm deals faults from a shuffled deck, in rounds of one to four that
// overlap, and that tend to hit the same broker. The next round does not wait for the cluster to recover.
type storm struct {
	*run
	dealer  *rand.Rand
	deck    []kind
	dealt   int
	faults  []*fault
	claimed map[string]bool
	cuts    map[*linkproxy.Link]int // how many faults hold each wire
}

// A fault is a coroutine of the test's goroutine, so no two run at once.
type fault struct {
	*storm
	kind
	name   string
	random *rand.Rand
	focus  *node // of its round
	lifted bool  // it only watches the cluster recover
	claims []string

	resume func() (struct{}, bool)
	yield  func(struct{}) bool
}

// storm returns when the plan is fulfilled and every fault is over.
func (r *run) storm() {
	s := &storm{run: r, dealer: r.source("storm"), claimed: map[string]bool{}, cuts: map[*linkproxy.Link]int{}}
	end, giveUp := time.Now().Add(r.lasts), time.Now().Add(r.lasts+5*harness.Patience)
	for time.Now().Before(end) || r.tally.of(acks) < r.acks || r.tally.of(coldReads) < r.coldReads {
		if time.Now().After(giveUp) {
			r.t.Fatalf("the cluster gets too little done: %s", &r.tally)
		}
		focus := pick(s.dealer, r.nodes...)
		for range 1 + s.dealer.IntN(4) {
			s.deal(focus)
		}
		s.play(func(f *fault) bool { return !f.lifted })
	}
	s.play(func(*fault) bool { return true })
}

func (s *storm) deal(focus *node) {
	if len(s.deck) == 0 {
		s.deck = kinds()
		s.dealer.Shuffle(len(s.deck), func(i, j int) { s.deck[i], s.deck[j] = s.deck[j], s.deck[i] })
	}
	s.dealt++
	f := &fault{storm: s, kind: s.deck[0], focus: focus, name: fmt.Sprintf("fault %d, %s", s.dealt, s.deck[0].name)}
	f.random = s.source(f.name)
	f.resume, _ = iter.Pull(func(yield func(struct{}) bool) {
		f.yield = yield
		f.sleep(500*time.Millisecond, 2500*time.Millisecond)
		f.strike(f)
		f.release(f.claims...)
		f.logf("over")
	})
	s.deck, s.faults = s.deck[1:], append(s.faults, f)
}

// play runs the faults for as long as any is awaited.
func (s *storm) play(awaited func(*fault) bool) {
	for giveUp := time.Now().Add(harness.Patience); slices.ContainsFunc(s.faults, awaited); time.Sleep(10 * time.Millisecond) {
		s.faults = slices.DeleteFunc(s.faults, func(f *fault) bool {
			_, more := f.resume()
			return !more
		})
		for _, n := range s.nodes {
			if !s.claimed[n.processName()] && !n.Running() {
				s.t.Errorf("broker %d has stopped by itself", n.ID)
			}
		}
		if len(s.faults) > 0 && time.Now().After(giveUp) {
			s.t.Errorf("the cluster does not get over %s", s.faults[0].name)
		}
		if s.t.Failed() {
			s.t.FailNow()
		}
	}
}

func (f *fault) logf(format string, args ...any) {
	f.t.Helper()
	f.run.logf("%s: %s", f.name, fmt.Sprintf(format, args...))
}

func (f *fault) victim() *node { return pick(f.random, f.focus, pick(f.random, f.nodes...)) }

// occurred counts the fault, if there is evidence that it took place.
func (f *fault) occurred(evidence bool) {
	if evidence {
		f.tally.add(f.kind.name, 1)
	}
}

// until lets the other faults run until done holds.
func (f *fault) until(done func() bool) {
	for !done() {
		f.yield(struct{}{})
	}
}

func (f *fault) deadline(least, most time.Duration) (passed func() bool) {
	end := time.Now().Add(least + time.Duration(f.random.Int64N(int64(most-least))))
	return func() bool { return time.Now().After(end) }
}

func (f *fault) sleep(least, most time.Duration) { f.until(f.deadline(least, most)) }

// A fault lasts for less than any timeout, or for more than the session's and the lag's.
const shortest, longest = 200 * time.Millisecond, 5 * time.Second

func (f *fault) last() { f.sleep(shortest, longest) }

// await runs what may block on a goroutine of its own.
func (f *fault) await(work func()) {
	var done atomic.Bool
	go func() {
		defer done.Store(true)
		work()
	}()
	f.until(done.Load)
}

// persist repeats a request until it succeeds.
func (f *fault) persist(request func(context.Context) error) {
	f.await(func() {
		for f.t.Context().Err() == nil {
			ctx, cancel := context.WithTimeout(f.t.Context(), requestTimeout)
			err := request(ctx)
			if cancel(); err == nil {
				return
			}
			f.diary.note(fmt.Sprintf("%s: waits: %v", f.name, err))
			time.Sleep(200 * time.Millisecond)
		}
	})
}

// claim waits until no other fault has any of these things, and takes them all.
func (f *fault) claim(things ...string) {
	f.until(func() bool { return !slices.ContainsFunc(things, func(thing string) bool { return f.claimed[thing] }) })
	for _, thing := range things {
		f.claimed[thing], f.claims = true, append(f.claims, thing)
	}
}

func (f *fault) release(things ...string) {
	for _, thing := range things {
		delete(f.claimed, thing)
	}
	f.claims = slices.DeleteFunc(slices.Clone(f.claims), func(thing string) bool { return !f.claimed[thing] })
}
