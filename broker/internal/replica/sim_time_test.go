package replica_test

import (
	"slices"
	"time"
)

// timeline is all that is yet to happen.
type timeline struct {
	now     time.Duration // since the seed began
	events  []*event      // the next one last
	running *task         // nil between tasks
}

type event struct {
	at    time.Duration
	owner *process // nil if it happens whoever is dead or frozen
	do    func()
}

func (w *world) after(delay time.Duration, owner *process, do func()) {
	e, i := &event{w.now + delay, owner, do}, len(w.events)
	for i > 0 && w.events[i-1].at <= e.at {
		i--
	}
	w.events = slices.Insert(w.events, i, e)
}

// step has the next thing happen, and checks the promises.
func (w *world) step() {
	e := w.events[len(w.events)-1]
	if passed := e.at.Truncate(beat) - w.now.Truncate(beat); passed > 0 {
		time.Sleep(passed)
	}
	w.events, w.now = w.events[:len(w.events)-1], e.at
	switch p := e.owner; {
	case p == nil:
		e.do()
	case p.dead:
	case w.now < p.frozenUntil:
		w.after(p.frozenUntil-w.now+w.upTo(10*ms), p, e.do)
	default:
		e.do()
		p.react()
	}
	w.checkHolders()
}

// A task is a goroutine for code that waits, such as the product's for etcd. It runs
// only while the world stands still, and is used again since starting one is slow.
type task struct {
	turn, done chan struct{}
	work       func()
	mandate    mandate
}

// spawn has the process begin work. It may call wait.
func (p *process) spawn(m mandate, work func()) {
	p.after(0, p, func() {
		t := p.hire()
		p.tasks, t.mandate = append(p.tasks, t), m
		t.work = func() {
			defer p.failOnPanic()
			work()
		}
		p.resume(t)
	})
}

func (s *stage) hire() *task {
	if n := len(s.spare) - 1; n >= 0 {
		t := s.spare[n]
		s.spare = s.spare[:n]
		return t
	}
	t := &task{turn: make(chan struct{}), done: make(chan struct{})}
	go func() {
		for range t.turn {
			t.work()
			t.work = nil
			t.done <- struct{}{}
		}
	}()
	return t
}

// resume runs t until it waits or ends.
func (p *process) resume(t *task) {
	p.running = t
	t.turn <- struct{}{}
	<-t.done
	if p.running = nil; t.work == nil {
		p.tasks, p.spare = slices.DeleteFunc(p.tasks, func(other *task) bool { return other == t }), append(p.spare, t)
	}
}

// wait suspends the running task until an event of the process calls wake, which
// arrange sees to. It fails once the process has ended.
func (p *process) wait(arrange func(wake func())) error {
	if t := p.running; !p.dead {
		arrange(func() { p.resume(t) })
		t.done <- struct{}{}
		<-t.turn
	}
	return p.ctx.Err()
}

func (p *process) sleep(d time.Duration) error {
	return p.wait(func(wake func()) { p.after(d, p, wake) })
}
