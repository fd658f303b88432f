package tier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/memfs"
)

// post holds the calls of a cloud's logs, and the runs of their tasks, and lets one
// go on at a time. What happens then depends on its random source alone, provided that
// time passes only in steps which outlast any backoff.
type post struct {
	*cloud
	random *rand.Rand
	open   atomic.Bool // it has ceased to hold anything
	trace  strings.Builder

	// The cloud's lock guards these.
	held, arrivals []*letter
	processes      map[*link]int
	ends           map[string]int64 // of the committed manifests, by name
	read           map[*link]int64  // the highest of those that a process has been sent
	// wrote is the epoch of a process's last object, and unsettled that of a commit
	// whose outcome it has yet to learn.
	wrote, unsettled map[*link]int32
	offered          map[*link]string // the key of its last manifest
	events           map[string]int
}

// letter is a call, or the run of a task, which has no effect of its own.
type letter struct {
	from    *link
	op, key string
	effect  func() error // nil once it has arrived
	sent    time.Time
	err     error
	answer  chan error
	// abandoned is set once the caller has stopped waiting. It can still arrive.
	abandoned bool
	// exchange is set if it commits a merge.
	exchange bool
}

var nonce = regexp.MustCompile(`^0+\B|-[0-9a-f]{16}`)

func (l *letter) String() string {
	if l.op == "put" || l.op == "get" {
		return l.op + " " + nonce.ReplaceAllString(path.Base(l.key), "")
	}
	return l.op
}

func (p *post) holding() bool { return p != nil && !p.open.Load() }

func newPost(c *cloud, random *rand.Rand) *post {
	return &post{
		cloud: c, random: random,
		processes: map[*link]int{}, ends: map[string]int64{}, read: map[*link]int64{}, events: map[string]int{},
		wrote: map[*link]int32{}, unsettled: map[*link]int32{}, offered: map[*link]string{},
	}
}

// orderlyDisk empties the trash only when all else is at rest, while the post holds
// calls. A race with the syncs of the log's new directory would change what a power cut leaves.
type orderlyDisk struct {
	*memfs.FS
	cloud *cloud
}

func (d orderlyDisk) RemoveAll(name string) error {
	if path.Ext(name) == ".deleted" && d.cloud.post.holding() {
		time.Sleep(time.Nanosecond)
	}
	return d.FS.RemoveAll(name)
}

// adopt has each run of a log's tasks wait for its turn.
func (p *post) adopt(r *rig) {
	synctest.Wait()
	from, log := r.link, r.log
	p.locked(func() { p.processes[from] = len(p.processes) + 1 })
	for name, t := range map[string]*task{"disk task": &log.diskTask, "cold task": &log.coldTask, "merge task": &log.mergeTask} {
		run := t.run
		t.run = func() time.Time {
			if p.holding() && p.hold(log.ctx, &letter{from: from, op: name}) != nil {
				return time.Time{}
			}
			// A merge that waited for the cold task would then race with the rest of that run.
			for t == &log.mergeTask && p.holding() && awaitCatchingUp(log) {
				if p.holding() && p.hold(log.ctx, &letter{from: from, op: name}) != nil {
					return time.Time{}
				}
			}
			t.mu.Lock()
			t.kicked = false // This run begins after them all.
			t.mu.Unlock()
			return run()
		}
	}
	synctest.Wait()
}

// awaitCatchingUp waits for what a rewrite would before it begins, and reports whether it had to.
func awaitCatchingUp(l *Log) (waited bool) {
	v := l.view()
	err := l.await(l.ctx, func() (bool, error) {
		ready := l.rewrites.desk != nil && l.rewrites.epoch == l.state.Epoch && l.manifest != nil && l.manifest.Sequence >= v.Pointer.Sequence
		over := ready || l.term != v.term || !v.Leader || v.Pointer.Sequence == 0
		waited = waited || !over
		return over, nil
	})
	return waited && err == nil
}

func (p *post) call(ctx context.Context, from *link, op, key string, effect func() error) error {
	l := &letter{from: from, op: op, key: key, effect: effect, sent: time.Now()}
	origin, ours := manifest.ParseName(path.Base(key))
	var adopted bool
	p.locked(func() {
		_, adopted = p.processes[from]
		switch {
		case op == "pointer":
			l.exchange = p.addsMerged(p.offered[from])
		case op != "put" || !ours:
		case origin.Kind == manifest.KindSegment && origin.Base < p.read[from]: // A merge goes on beside the commits.
		default:
			p.offered[from] = key
			if p.wrote[from] = origin.Epoch; p.unsettled[from] == origin.Epoch {
				p.t.Errorf("%v comes while the outcome of the last commit is unknown", l)
			}
		}
	})
	switch {
	case ctx.Err() != nil || from.dead.Load():
		return cmp.Or(ctx.Err(), errDead)
	case !adopted:
	case op == "start": // The simulation itself may be the caller, and cannot wait.
		p.locked(func() {
			if l.abandoned = p.random.IntN(4) == 0; l.abandoned {
				p.arrivals, l.err = append(p.arrivals, l), context.DeadlineExceeded
			} else {
				p.arrive(l, p.fault)
			}
		})
		return l.err
	case op == "pointer":
		err := p.hold(ctx, l)
		p.locked(func() {
			if p.unsettled[from] = p.wrote[from]; err == nil || errors.Is(err, ErrFenced) {
				delete(p.unsettled, from)
			}
		})
		return err
	case strings.Contains(key, "/topics/") && (op != "get" || ours && origin.Kind == manifest.KindManifest):
		return p.hold(ctx, l)
	}
	// A start, the cache's reads and the checks of the bucket have goroutines of their own.
	p.locked(func() { p.arrive(l, nil) })
	return l.err
}

func (p *post) addsMerged(key string) bool {
	m, err := manifest.Decode(key, p.objects[key])
	return err == nil && slices.ContainsFunc(m.Entries, func(e manifest.Entry) bool { return e.Merges > 0 && slices.Contains(m.Added, e.Log()) })
}

func (p *post) hold(ctx context.Context, l *letter) error {
	l.answer = make(chan error, 1)
	p.locked(func() { p.arrivals = append(p.arrivals, l) })
	select {
	case err := <-l.answer:
		return err
	case <-ctx.Done():
		p.locked(func() { l.abandoned = true })
		return ctx.Err()
	}
}

// arrive gives a call its effect, unless f has it fail.
func (p *post) arrive(l *letter, f fault) {
	if f != nil {
		l.err = f(l.op, l.key)
	}
	if l.err == nil || errors.Is(l.err, errLost) {
		before := p.states[orders]
		err := l.effect()
		if l.op == "put" {
			p.unlisted[l.key] = l.sent // Its writer may have condemned it since.
		}
		pointer := p.states[orders].Pointer
		if p.ends[pointer.Manifest] = pointer.End; l.op == "get" && cmp.Or(l.err, err) == nil {
			p.read[l.from] = max(p.read[l.from], p.ends[path.Base(l.key)])
		}
		op := l.op
		if l.exchange {
			op = "exchange"
		}
		switch changed := l.op == "put" || l.op == "delete" || p.states[orders] != before; {
		case errors.Is(err, ErrFenced):
			p.events["fenced "+op]++
		case changed && l.abandoned:
			p.events["late "+op]++
		case changed && l.err != nil:
			p.events["unanswered "+op]++
		case changed && l.exchange:
			p.events[op]++
		}
		l.err = cmp.Or(l.err, err)
	}
	l.effect = nil
}

// sort puts the letters of the last step in an order that is the same at every run.
func (p *post) sort() {
	synctest.Wait()
	p.locked(func() {
		slices.SortFunc(p.arrivals, func(a, b *letter) int {
			return cmp.Or(cmp.Compare(p.processes[a.from], p.processes[b.from]), cmp.Compare(a.String(), b.String()))
		})
		p.held, p.arrivals = append(p.held, p.arrivals...), nil
		p.held = slices.DeleteFunc(p.held, func(l *letter) bool { return l.abandoned && l.effect == nil })
	})
}

// deliver takes any one letter a step further, and reports whether there was one.
func (p *post) deliver() bool {
	if p.sort(); len(p.held) == 0 {
		return false
	}
	p.locked(func() {
		i := p.random.IntN(len(p.held))
		l, luck, fate := p.held[i], p.random.IntN(20), "goes on"
		switch {
		case l.abandoned && luck > 2:
			return
		case l.abandoned:
			p.arrive(l, p.fault)
			fate = "arrives late"
		case l.effect != nil && l.exchange && luck > 15: // There are few, and a lost answer is what they are here for.
			p.arrive(l, failing("pointer", "", errLost))
			fate = "arrives, and its answer is lost"
		case l.effect != nil && (luck == 0 || l.exchange && luck > 12):
			l.abandoned, fate = true, "times out on its way"
			l.answer <- context.DeadlineExceeded
		case l.effect != nil && luck < 4:
			p.arrive(l, p.fault)
			fate = "arrives, and its answer is delayed"
		default:
			if l.effect != nil {
				p.arrive(l, p.fault)
			}
			if p.held = slices.Delete(p.held, i, i+1); l.err != nil {
				fate = "fails"
			}
			l.answer <- l.err
		}
		fmt.Fprintf(&p.trace, "\tprocess %d's %v %s\n", p.processes[l.from], l, fate)
	})
	synctest.Wait()
	return true
}

// flush lets everything arrive, and holds nothing from then on.
func (p *post) flush() {
	p.sort()
	p.open.Store(true)
	p.locked(func() {
		for _, l := range p.held {
			if l.effect != nil {
				p.arrive(l, p.fault)
			}
			if !l.abandoned {
				l.answer <- l.err
			}
		}
	})
	synctest.Wait()
}
