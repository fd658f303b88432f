package server

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// hangUpDelay is how long a poll goes on before its client is watched, and before
// the ledger may cut it short. Most are over by then, and never cost a second goroutine.
const hangUpDelay = time.Second

// A vigil ends a poll's context when the server closes, the client goes away or others
// need the memory. One that has not had to watch a fetch serves the next poll too.
type vigil struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	fetch   bool
	watched chan struct{} // closed when the timer's work is done
}

// poll carries out a request that may wait for long, and can be abandoned.
func (c *connection) poll(req Request, began time.Time) (Answer, error) {
	v := c.arm(req.Header.Key == kmsg.Fetch.Int16(), hangUpDelay-time.Since(began))
	answer, err := c.handler.Handle(v.ctx, req)
	switch {
	case !v.timer.Stop():
		v.cancel(nil)
		c.in.interrupt()
		<-v.watched
	case v.fetch:
		c.vigil = v
	default:
		v.cancel(nil)
	}
	return answer, err
}

func (c *connection) arm(fetch bool, delay time.Duration) *vigil {
	if v := c.vigil; v != nil {
		c.vigil, v.fetch = nil, fetch
		v.timer.Reset(delay)
		return v
	}
	v := &vigil{fetch: fetch, watched: make(chan struct{})}
	v.ctx, v.cancel = context.WithCancelCause(c.reading)
	v.timer = time.AfterFunc(delay, func() { c.watch(v) })
	return v
}

func (c *connection) watch(v *vigil) {
	defer close(v.watched)
	c.in.rest()
	defer c.held.park(v.fetch, func() { v.cancel(context.DeadlineExceeded) })()
	if c.in.awaitHangUp(v.ctx) {
		v.cancel(nil)
	}
}
