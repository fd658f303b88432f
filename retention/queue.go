package retention

import (
	"context"
	"sync"
)

// queue holds logs that wait for a visit, in order and each at most once.
type queue struct {
	ready chan struct{}

	mu      sync.Mutex
	order   []Log
	waiting map[Log]bool
}

func newQueue() *queue { return &queue{ready: make(chan struct{}, 1), waiting: map[Log]bool{}} }

func (q *queue) add(log Log) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.waiting[log] {
		q.order, q.waiting[log] = append(q.order, log), true
		signal(q.ready)
	}
}

// serve visits logs until ctx ends. Several goroutines may serve one queue.
func (q *queue) serve(ctx context.Context, visit func(Log)) {
	for {
		select {
		case <-q.ready:
			if log := q.take(); log != nil {
				visit(log)
			}
		case <-ctx.Done():
			return
		}
	}
}

// take returns the first log, or nil, and passes the signal on if more wait.
func (q *queue) take() Log {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.order) == 0 {
		return nil
	}
	log := q.order[0]
	q.order[0], q.order = nil, q.order[1:]
	delete(q.waiting, log)
	if len(q.order) > 0 {
		signal(q.ready)
	}
	return log
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
