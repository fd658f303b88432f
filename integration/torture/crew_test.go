//go:build linux

package torture

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// beat paces the clients, which would otherwise starve the brokers.
var beat = harness.Size(120*time.Millisecond, 40*time.Millisecond)

// A crew is the clients that work on a topic.
type crew struct {
	*run
	topic   *topic
	workers []*worker
	ctx     context.Context // ends when they are to stop
	stop    context.CancelFunc
	running sync.WaitGroup
}

// A worker is one client's goroutine.
type worker struct {
	*crew
	name   string
	random *rand.Rand
	steps  atomic.Int64 // its successes
	// setbacks counts its restarts since the faults ended.
	setbacks int
}

// A job is what a worker does again and again. It returns errRestart after an
// error that a real application would have to survive; any other fails the run.
type job func(*worker) error

var errRestart = errors.New("starts again")

func restartAfter(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w after: %w", errRestart, err)
}

func (r *run) newCrew(t *topic) *crew {
	c := &crew{run: r, topic: t}
	c.ctx, c.stop = context.WithCancel(r.t.Context())
	r.t.Cleanup(c.dismiss)
	return c
}

func (c *crew) hire(name string, work job) {
	w := &worker{crew: c, name: c.topic.name + "-" + name}
	w.random = c.source(fmt.Sprint(w.name, c.topic.life))
	c.workers = append(c.workers, w)
	c.running.Go(func() {
		for w.rest(1) {
			switch err := work(w); {
			case err == nil || c.t.Context().Err() != nil:
			case errors.Is(err, errRestart) || c.topic.doomed.Load():
				c.diary.note(fmt.Sprintf("%s: %v", w.name, err))
				if c.calm.Load() {
					w.setbacks++
				}
			default:
				c.t.Errorf("%s", c.diary.note(fmt.Sprintf("%s: %v", w.name, err)))
				return
			}
		}
	})
}

// dismiss lets the workers finish what they have begun, and waits for them.
func (c *crew) dismiss() {
	c.stop()
	c.running.Wait()
}

// rest waits for some beats, and reports whether the worker is to go on.
func (w *worker) rest(beats int) bool {
	select {
	case <-w.ctx.Done():
	case <-time.After(time.Duration(beats) * beat):
	}
	return w.ctx.Err() == nil
}

// timeout is what the worker asks brokers to wait for it. That is short, so that faults
// outlast it. After them it doubles with each restart: a starved machine could
// otherwise miss it every time, and look like a cluster that is stuck.
func (w *worker) timeout(short time.Duration) time.Duration {
	return short << min(w.setbacks, 3)
}

// options are those of a client that is as patient as a broken cluster needs.
func (w *worker) options(more ...kgo.Opt) []kgo.Opt {
	return w.Options(append(more, kgo.ClientID(w.name), kgo.UnknownTopicRetries(-1), kgo.ProducerLinger(0))...)
}
