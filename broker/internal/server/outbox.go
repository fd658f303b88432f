package server

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/protocol"
)

// maxQueued bounds a connection's unsent answers. Beyond it the connection
// reads no more requests.
const maxQueued = 64

var errUnread = limit.WriteTimeout.Exceeded(errors.New("a response was not read within socket.response.write.timeout.ms"))

// An outbox sends one connection's answers in the order of their requests.
// Its methods are for the connection's goroutine.
//
// That goroutine owns the writer while nothing is queued. A pending answer
// starts a sender, which owns the writer until it has emptied the queue.
type outbox struct {
	writer   *protocol.Writer
	counters *counters
	held     *holder
	// broken is told of a write that failed. Either goroutine may call it.
	broken func(error)
	// touch is told the time of each answer, which then counts in answered.
	touch    func(time.Time)
	answered atomic.Int64

	// These go with the writer.
	writing int       // what the holder has been charged for the write under way
	onPace  time.Time // when that write was last seen to keep up
	stuck   bool      // that was stallGrace ago or more

	queue  chan reply   // made at first need
	queued atomic.Int32 // replies in the queue or in the sender's hands
	sender sync.WaitGroup
}

type reply struct {
	Answer
	to    protocol.Header
	began time.Time
	bytes int // taken from the holder
}

// add puts a reply behind all earlier ones. It may stay buffered until flush.
func (o *outbox) add(ctx context.Context, r reply) {
	if o.queued.Load() == 0 && !r.Pending() {
		o.write(r)
		return
	}
	if o.queue == nil {
		o.queue = make(chan reply, maxQueued)
	}
	if o.queued.Add(1) == 1 {
		o.sender.Go(func() { o.sendQueued(ctx) })
	}
	o.queue <- r
}

// flush sends what is buffered, unless a sender is running: that flushes
// before it waits and before it ends.
func (o *outbox) flush() {
	if o.queued.Load() == 0 {
		o.check(o.writer.Flush())
	}
}

// drain returns when every reply has been sent.
func (o *outbox) drain() {
	o.sender.Wait()
	o.flush()
}

func (o *outbox) sendQueued(ctx context.Context) {
	for {
		r := <-o.queue
		if r.Pending() {
			o.check(o.writer.Flush())
			r.Await(ctx)
		}
		o.write(r)
		// Only this goroutine lowers the count, so it cannot reach zero unflushed.
		if o.queued.Load() == 1 {
			o.check(o.writer.Flush())
		}
		if o.queued.Add(-1) == 0 {
			return
		}
	}
}

func (o *outbox) write(r reply) {
	now := time.Now()
	o.counters.answered(r.to.Key, now.Sub(r.began), r.Failed())
	o.writing = r.bytes
	o.check(r.Send(o.writer, r.to))
	o.touch(now)
	o.answered.Add(1)
}

// stall accounts for a write that is held up, until check hears of its end. The reply
// has been encoded by now, so what the writer holds takes the place of what it held.
func (o *outbox) stall(s protocol.Stall) {
	o.account(s.Bytes)
	o.held.built()
	if !s.Behind {
		o.onPace = time.Now()
	}
	o.setStuck(time.Since(o.onPace) >= stallGrace)
}

func (o *outbox) account(bytes int) {
	o.held.charge(bytes - o.writing)
	o.writing = bytes
}

func (o *outbox) setStuck(stuck bool) {
	switch {
	case stuck && !o.stuck:
		o.held.stick()
	case !stuck && o.stuck:
		o.held.unstick()
	}
	o.stuck = stuck
}

// check follows every use of the writer.
func (o *outbox) check(err error) {
	o.setStuck(false)
	o.account(0)
	if timedOut(err) {
		err = errUnread
	}
	if err != nil {
		o.broken(err)
	}
}
